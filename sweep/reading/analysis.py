"""Open ratings of any kind."""

import os
from pathlib import Path

from sweep.errors import InputError
from sweep.reading.figures import Table, summary
from sweep.reading.ratings_file import read_ratings
from sweep.reading.readings import Readings


def load(
    ratings: str | os.PathLike[str],
    *,
    alternatives: int | None = None,
    hit_score: float | None = None,
    lone_reader: bool = False,
) -> tuple[Readings, list[str]]:
    """Read a session folder, a CSV or an iMRMC file, with any notes on its state."""
    if not Path(ratings).is_dir():
        readings = read_ratings(
            ratings, alternatives=alternatives, hit_score=hit_score, lone_reader=lone_reader
        )
        return readings, []
    from sweep.reading.results import Results

    if alternatives:
        raise InputError(f"{ratings}: a session knows its own task; remove --alternatives")
    results = Results(ratings)
    return results.readings(hit_score=hit_score, lone_reader=lone_reader), list(results.notes())


def mrmc(
    ratings: str | os.PathLike[str],
    *,
    alternatives: int | None = None,
    hit_score: float | None = None,
    level: float = 0.95,
) -> Table:
    """Return the rows of `sweep mrmc`: one for each modality and each difference."""
    return summary(load(ratings, alternatives=alternatives, hit_score=hit_score)[0], level=level)
