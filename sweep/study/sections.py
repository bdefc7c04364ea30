"""Build each section's settings from its table and the values that a point puts over it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from observers.imaging.acquisition import Acquisition
from observers.imaging.catalog import GENERATORS, LESIONS, SIGNALS
from observers.imaging.signals import Signal
from observers.imaging.tomosynthesis.lesion import Lesion
from observers.imaging.tomosynthesis.scanner import Scanner
from observers.models.catalog import OBSERVERS
from observers.models.channels import CHANNELS
from observers.performance.evaluation import Evaluation
from observers.registry import Registry
from observers.settings import SettingError, Settings
from observers.vision import Display, Viewing, Vision
from sweep.study.files import read_array
from sweep.study.images import parse_images, refuse_scanner_keys
from sweep.study.problems import under
from sweep.study.volumes import read_volume

PLAIN: dict[str, type[Settings]] = {
    "acquisition": Acquisition,
    "display": Display,
    "viewing": Viewing,
    "vision": Vision,
    "evaluation": Evaluation,
}
KINDS: dict[str, Registry[Any]] = {"images": GENERATORS, "signal": SIGNALS, "observers": OBSERVERS}
SECTIONS = ("seed", "images", "signal", *PLAIN, "observers")
DEFAULT_SEED = 1


class Sections:
    """The parser of one study. `swept` holds the values of each axis, by dotted key."""

    def __init__(self, locate: Callable[[str], str], swept: Mapping[str, list[Any]]) -> None:
        self._locate, self._swept = locate, swept
        self._context = {
            "load": lambda name: read_array(locate(name)),
            "load_volume": functools.cache(lambda name: read_volume(name, locate)),
        }

    def build(
        self, section: str, base: Any, changes: Mapping[str, Any], scanned: bool = False
    ) -> Any:
        """Return the settings of `section`, such as "display" or "observers.reader".

        `changes` has whole dotted keys. A section with no table and no change is off.
        On `scanned` images, the signal is a lesion and the acquisition a scanner.
        """
        if section == "seed":
            return _seed(changes.get("seed", DEFAULT_SEED if base is None else base))
        if base is None and not changes:
            return None
        with under(section):
            table = base or {}
            for key in sorted(changes, key=len):
                table = _put(table, key[len(section) :].split(".")[1:], changes[key])
            if not isinstance(table, dict):
                raise ValueError("must be a table of settings")
            if section == "acquisition" and scanned:
                return Scanner.model_validate(table)
            if section == "acquisition":
                refuse_scanner_keys(table, Scanner, Acquisition)
            if section == "signal" and not scanned:
                refuse_scanner_keys(table, Lesion, Signal)
            if section in PLAIN:
                return PLAIN[section].model_validate(table)
            kinds = LESIONS if scanned else KINDS[section.partition(".")[0]]
            table = self._own_keys(section, kinds, table)
            if section == "images":
                return parse_images(table, self._locate, self._context)
            if isinstance(channels := table.get("channels"), dict):
                with under("channels"):
                    channels = self._own_keys(f"{section}.channels", CHANNELS, channels)
                table = table | {"channels": channels}
            return kinds.parse(table, self._context)

    def _own_keys(self, prefix: str, kinds: Registry[Any], table: dict[str, Any]) -> dict[str, Any]:
        """Where the kind is swept, leave out the keys that belong to its other values."""
        others = self._swept.get(f"{prefix}.{kinds.key}")
        if not others or kinds.key not in table:
            return table
        foreign = {key for name in others for key in kinds.find(name).model_fields}
        foreign -= kinds.find(table[kinds.key]).model_fields.keys()
        return {key: value for key, value in table.items() if key not in foreign}


def _seed(given: Any) -> int:
    if type(given) is not int or not 0 <= given < 2**63:
        raise SettingError("seed", f"must be a whole number from 0, not {given!r}")
    return given


def _put(table: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    table = table if isinstance(table, dict) else {}
    return table | {path[0]: _put(table.get(path[0]), path[1:], value)}
