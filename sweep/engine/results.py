"""What comes back for each point."""

from typing import Any, NamedTuple

from observers.settings import Array


class Result(NamedTuple):
    """A point's figures and held-out scores, or why it has none."""

    point_id: str
    figures: dict[str, Any]
    error: str | None = None
    scores: dict[str, Array] | None = None
    """`class`, `index`, `group`, `fold` and `score` of each scored case."""


def reason(error: BaseException) -> str:
    """Return the text for a failed row. Our own ValueErrors already name the cause."""
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
