"""The pages' templates. Every value that goes into one is escaped."""

from pathlib import Path
from typing import Any

import bokeh
import jinja2

STATIC = Path(__file__).parent / "static"
BOKEH = Path(bokeh.__file__).parent / "server/static/js/bokeh.min.js"
_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader([Path(__file__).parent / "pages", STATIC]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Bokeh's JSON defines an object before it refers to it, so its order must stand.
_PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(page: str, **values: Any) -> str:
    """Return a page's HTML."""
    return _PAGES.get_template(page).render(values)
