"""Goals and constraints. A constraint is matched against one pattern, and never run as code."""

import math
import re
from typing import NamedTuple

from sweep.optimize.estimates import TOPS, stem

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_SIGN = r"[<>]=?|==?"
_PATTERN = re.compile(
    rf"(?:(?P<left>{_NUMBER}) ?(?P<before>{_SIGN}) ?)?(?P<name>[^\W\d][\w.-]*)"
    rf"(?: ?(?P<after>{_SIGN}) ?(?P<right>{_NUMBER}))?"
)
_TYPESET = str.maketrans({"≥": ">=", "≤": "<=", "\N{MINUS SIGN}": "-"})
_MAX_LENGTH = 200


class Term(NamedTuple):
    """A column that should be large (`sign` 1) or small (-1); with a limit, a constraint.

    A `sign` of 0 makes the limit a target.
    """

    column: str
    sign: int
    limit: float | None = None
    strict: bool = False

    def slack(self, value: float) -> float:
        """Return how far a value lies on the good side of the limit. It is negative beyond."""
        slack = self.sign * (value - (self.limit or 0.0))
        return -math.ulp(value) if self.strict and not slack else slack

    def __str__(self) -> str:
        if self.limit is None:
            return f"the {'largest' if self.sign > 0 else 'smallest'} {self.column}"
        sign = {1: ">", -1: "<", 0: ""}[self.sign] + ("" if self.strict else "=")
        return f"{self.column} {sign} {self.limit:g}"


def parse_comparison(text: str, example: str) -> list[Term]:
    """Return the limits in a text such as "auc >= 0.85" or "0.8 < auc < 0.9"."""
    plain = " ".join(text.translate(_TYPESET).split())
    found = _PATTERN.fullmatch(plain) if len(plain) <= _MAX_LENGTH else None
    if not found or not (found["left"] or found["right"]):
        raise ValueError(
            f"cannot read {text[:_MAX_LENGTH]!r}; compare one column with a plain number, as in "
            f'"{example}"'
        )
    terms = []
    for sign, number, way in ((found["before"], "left", -1), (found["after"], "right", 1)):
        if sign:
            if not math.isfinite(limit := float(found[number])):
                raise ValueError(f"the number in {text!r} is too large")
            direction = way * {">": 1, "<": -1, "=": 0}[sign[0]]
            terms.append(Term(found["name"], direction, limit, "=" not in sign))
    return terms


def check_scale(term: Term) -> None:
    """Refuse a limit that was written on the wrong scale, such as an AUC of 85."""
    top = TOPS.get(stem(term.column))
    if top and term.limit is not None:
        if top == 100 and 0 < term.limit <= 1:
            raise ValueError(
                f'"{term}" asks for {term.limit:g}%, as the column runs from 0 to 100; write '
                f"{100 * term.limit:g} if that is meant"
            )
        if not 0 <= term.limit <= top:
            raise ValueError(f'"{term}" is out of range: the column runs from 0 to {top:g}')
