"""The results as a table to read: its useful columns, filtered and sorted."""

import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from observers.settings import Array, suggest
from sweep.errors import InputError
from sweep.views import words
from sweep.views.snapshot import Snapshot

_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_BRIEF = ("percent_correct", "training_share", "clipped_fraction")


def main_columns(snapshot: Snapshot) -> list[str]:
    """Return the axes, the figures of merit, and any reasons for failure."""
    known, axes = snapshot.results.column_names, list[str]()
    for column in snapshot.axes:
        within = [name for name in known if name.startswith(f"{column}_")]
        varied = [name for name in within if len(pc.unique(snapshot.plan.rows[name])) > 1]
        axes += [column] if column in known else varied
    hidden = set(_BRIEF)
    if pc.unique(snapshot.plan.rows["evaluation_alternatives"]).to_pylist() != [2]:
        hidden.remove("percent_correct")
    figures = [
        name + end
        for name in snapshot.figures
        for end in ("", "_low", "_high")
        if name not in hidden and name + end in known
    ]
    return list(
        dict.fromkeys(["point_id", *axes, *figures, *(["error"] * bool(snapshot.failures))])
    )


def filled_columns(snapshot: Snapshot) -> list[str]:
    """Return every column that some row has a value in."""
    rows = snapshot.results
    return [name for name in rows.column_names if rows[name].null_count < len(rows)] or ["point_id"]


def select(rows: pa.Table, filters: Mapping[str, str], sort: str | None, descending: bool) -> Array:
    """Return the positions of the rows that pass every filter, in order. NULL sorts last."""
    for name in (*filters, *([sort] if sort else [])):
        if name not in rows.column_names:
            raise InputError(f"there is no column {name!r}; {suggest(name, rows.column_names)}")
    kept = np.ones(len(rows), bool)
    for name, wanted in filters.items():
        if wanted.strip():
            kept &= _passes(name, rows[name], wanted.strip())
    places = np.flatnonzero(kept)
    if sort:
        order = "descending" if descending else "ascending"
        places = places[pc.array_sort_indices(rows[sort].take(places), order).to_numpy()]
    return places


def _passes(name: str, column: pa.ChunkedArray, wanted: str) -> Array:
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        found = pc.match_substring(column.cast(pa.string()), wanted, ignore_case=True)
        return found.fill_null(False).to_numpy(zero_copy_only=False)
    values = column.to_numpy(zero_copy_only=False)
    try:
        if match := re.fullmatch(r"([<>]=?)(.*)", wanted):
            return _COMPARISONS[match[1]](values, float(match[2]))
        low, dots, high = wanted.removeprefix("=").partition("..")
        if dots:
            return (float(low) <= values) & (values <= float(high))
        return np.isclose(values, float(low), rtol=5e-6, atol=0)
    except ValueError:
        raise InputError(f"{name}: filter a number as in 40, >0.7, <=2 or 10..100") from None


def cells(rows: pa.Table, measured: Any = ()) -> list[list[str]]:
    """Return rows as text: `measured` columns to four decimals, and settings to six digits."""

    def written(name: str, value: Any) -> str:
        if value is None:
            return ""
        return f"{value:.4f}" if name in measured and type(value) is float else words.text(value)

    return [[written(*item) for item in row.items()] for row in rows.to_pylist()]


def page(rows: pa.Table, measured: Any = ()) -> dict[str, Any]:
    """Return what a page needs to show some rows."""
    numeric = [
        pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in rows.schema.types
    ]
    return {"columns": rows.column_names, "numeric": numeric, "rows": cells(rows, measured)}


def measured_columns(snapshot: Snapshot) -> set[str]:
    """Return the columns that were computed, not set."""
    unplanned = set(snapshot.results.column_names) - set(snapshot.plan.rows.column_names)
    return unplanned | set(snapshot.figures)
