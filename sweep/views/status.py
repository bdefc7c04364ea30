"""How a run is going, for the top of its dashboard."""

from pathlib import Path
from typing import Any

from cluster.units import duration
from sweep.table.state import read_state
from sweep.views.snapshot import Snapshot

_MOST_REASONS = 20


def status(folder: Path, snapshot: Snapshot | None) -> dict[str, Any]:
    """Return the state, the counts and the reasons for failure."""
    state = read_state(folder) or {"status": "waiting", "alive": False}
    alive, name = state["alive"], state["status"]
    failures = snapshot.failures if snapshot else []
    rows, total = (len(snapshot.results), snapshot.size) if snapshot else (0, state.get("total", 0))
    facts = {"Rows": f"{rows:,} of {total:,}"} if total else {}
    if failed := sum(count for _, count, _ in failures):
        facts["Failed"] = f"{failed:,}"
    if alive:
        facts["Stage"] = state["stage"]
        spent = state["updated"] - state["stage_started"]
        if state["computed"] and state["stage"] == "Computing" and spent > 0.5:
            facts["Rate"] = _rate(state["computed"] / spent)
        if state["seconds_left"] is not None:
            facts["Time left"] = duration(state["seconds_left"])
        facts["Workers"] = "; ".join(filter(None, [str(state["workers"]), state["waiting"]]))
    elif state.get("computed"):
        spent = max(state["updated"] - state["started"], 1e-3)
        facts |= {"Last run": duration(max(spent, 1)), "Rate": _rate(state["computed"] / spent)}
    link = state.get("dask_dashboard") if alive else None
    return {
        "name": snapshot.record["name"] if snapshot else None,
        "state": "interrupted" if name == "running" and not alive else name,
        "error": state.get("error") if name == "failed" else None,
        "version": snapshot.version if snapshot else None,
        "rows": rows,
        "total": total,
        "facts": facts,
        "dask": link if link and link.startswith(("http://", "https://")) else None,
        "failures": [
            {"reason": reason, "count": count, "point_id": point_id}
            for reason, count, point_id in failures[:_MOST_REASONS]
        ],
        "more_reasons": max(0, len(failures) - _MOST_REASONS),
    }


def _rate(per_second: float) -> str:
    if per_second >= 100:
        return f"{per_second:,.0f} rows/s"
    return f"{per_second:.3g} rows/s" if per_second >= 0.1 else f"{3600 * per_second:.3g} rows/h"
