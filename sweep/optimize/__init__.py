"""Search over a study: the best design, thresholds, and an evaluator for other optimisers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep.optimize.evaluator import Evaluator
    from sweep.optimize.jobs import search

__all__ = ["Evaluator", "search"]
_HOMES = {"Evaluator": "evaluator", "search": "jobs"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
