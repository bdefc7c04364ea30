"""Optional libraries, which fail with their install line at the moment of use."""

import importlib
from types import ModuleType

from sweep.errors import InputError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that `extra` installs, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}; run `pip install '.[{extra}]'` in your "
            "clone of observer-sweep"
        ) from None
