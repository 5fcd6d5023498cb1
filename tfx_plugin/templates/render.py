"""Rendering templates. Values are inserted as they are, and Markdown in a model's words stays text."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2

_SPAN_OR_MARKUP = r"(?m)(?P<span>(?<!`)`[^`\n]+`(?!`))|[\\`<\[]|^ {0,3}(?=[#~=])"
_CODE_BLOCK = r"(?ms)(^```[a-z]*\n(?:(?!```).)*\n```$)"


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
    environment.filters.update(plain=plain_text, code=code_span)
    return environment


def plain_text(text: str, *, with_blocks: bool = False) -> str:
    """Simple code spans stay; HTML, links, images and headings do not. Closed fences may, where text starts a line."""
    if with_blocks:
        return "".join(part if n % 2 else plain_text(part) for n, part in enumerate(re.split(_CODE_BLOCK, text)))
    return re.sub(_SPAN_OR_MARKUP, lambda found: found["span"] or f"\\{found[0].strip()}", text)


def code_span(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"


def markdown_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    from rich.cells import cell_len

    cells = [[plain_text(cell).replace("|", r"\|") for cell in row] for row in (heading, *rows)]
    widths = [max(3, *map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
