"""The base of every group of settings, and the errors that they raise."""

import difflib
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationInfo, model_validator

Array = NDArray[Any]
Shape = tuple[int, int, int]
"""Slices, rows and columns of one case. A 2-D image has one slice."""


class SettingError(ValueError):
    """A setting that cannot work, with the key to change."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


def suggest(word: object, choices: Iterable[str]) -> str:
    """Name the choice nearest to a mistyped word, or else list them all."""
    choices = sorted(choices)
    text = str(word).lower()
    nearest = difflib.get_close_matches(text, choices, n=1) or [
        choice for choice in choices if choice.startswith(f"{text}_")
    ]
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from: {', '.join(choices)}"


def _plain(value: Any) -> Any:
    """Strict validation takes tuples and Python's own numbers, not lists or NumPy's."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


class Settings(BaseModel):
    """Immutable settings, declared once beside the science that reads them."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    version: ClassVar[int] = 1
    """Raise this when a change of code moves a number, so that old rows are not reused."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise SettingError(key, f"unknown key; {suggest(key, cls.model_fields)}")
        return {key: _plain(value) for key, value in given.items()}

    def unread(self, shape: Shape) -> dict[str, str]:
        """Map each key that has no effect on cases of this shape to what would give it one."""
        return {}


@dataclass(frozen=True)
class Data:
    """An array given as a setting. Two are equal when their values are."""

    name: str = field(compare=False)
    values: Array = field(compare=False, repr=False)
    digest: str


def _as_data(given: Any, info: ValidationInfo) -> Data:
    if isinstance(given, Data):
        return given
    name = "array"
    if isinstance(given, str):
        if not info.context:
            raise ValueError("pass the array itself; only a study loads files by name")
        name, given = given, info.context["load"](given)
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or values.ndim < 2 or not values.size:
        raise ValueError("must be an array of real numbers with at least two axes")
    values = np.array(values, dtype=np.float64, order="C")
    if not np.isfinite(values).all():
        raise ValueError("the array holds NaN or infinite values")
    digest = hashlib.sha256(repr(values.shape).encode() + values.tobytes()).hexdigest()
    return Data(name, values, digest)


ArrayData = Annotated[Data, PlainValidator(_as_data)]
"""A setting that takes an array in Python, and the name of a .npy file in a study."""
