"""Rendering a template. Values are inserted as they are, and never read as template text."""

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING

from tfx_plugin.templates import markdown

if TYPE_CHECKING:
    import jinja2


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(f"{template}.md.j2").render(values)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.filters.update(plain=markdown.plain, code=markdown.code)
    return environment
