"""Name-to-class tables, which other installed packages extend through entry points."""

from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from observers.settings import SettingError, Settings, suggest

S = TypeVar("S", bound=Settings)


class Registry(Generic[S]):
    """The kinds of one thing. Each class gives its name as the default of its field `key`."""

    def __init__(self, key: str, group: str, classes: list[type[S]]) -> None:
        self.key, self.group = key, group
        self._classes = {cls.model_fields[key].default: cls for cls in classes}

    def names(self) -> list[str]:
        """Return the built-in names, then those of installed packages."""
        return list(dict.fromkeys([*self._classes, *sorted(entry_points(group=self.group).names)]))

    def find(self, name: object) -> type[S]:
        """Return the class of a name, importing another package only if it is asked for."""
        if name is None:
            raise SettingError(self.key, f"missing; choose from: {', '.join(self.names())}")
        if not isinstance(name, str) or (name not in self._classes and name not in self.names()):
            raise SettingError(self.key, f"unknown value {name!r}; {suggest(name, self.names())}")
        if name not in self._classes:
            self._classes[name] = self._load(name)
        return self._classes[name]

    def _load(self, name: str) -> type[S]:
        point = entry_points(group=self.group)[name]
        origin = f"{name!r} comes from {point.value}"
        try:
            cls = point.load()
        except Exception as error:
            problem = f"{origin}, which fails to load ({error}); repair or reinstall its package"
            raise SettingError(self.key, problem) from error
        if not (
            isinstance(cls, type) and issubclass(cls, Settings) and self.key in cls.model_fields
        ):
            raise SettingError(self.key, f"{origin}, which must be a subclass of a built-in kind")
        return cls  # type: ignore[return-value]

    def parse(self, given: Any, context: Any = None) -> S:
        """Build the settings that a table such as `{"kind": "cho"}` describes."""
        if isinstance(given, Settings):
            return given  # type: ignore[return-value]
        if not isinstance(given, dict):
            raise ValueError(f'must be a table, such as {{ {self.key} = "{self.names()[0]}" }}')
        return self.find(given.get(self.key)).model_validate(given, context=context)
