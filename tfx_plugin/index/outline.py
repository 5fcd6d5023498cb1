"""What one source file defines and uses."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfx_plugin.git.secrets import masked
from tfx_plugin.state.text import one_line


class Symbol(NamedTuple):
    name: str
    label: str
    """As the map shows it: `class Run`, `start()`."""
    lines: int


class Outline(NamedTuple):
    language: str
    lines: int
    symbols: list[Symbol]
    uses: list[str]
    """Each is `scope:name`: the last two parts of a Python module's name, or else the language."""
    summary: str = ""
    exports: Sequence[str] = ()
    is_program: bool = False


def first_sentence(text: str, limit: int = 120) -> str:
    paragraph = " ".join(masked(text.strip().partition("\n\n")[0]).split())
    return one_line(re.split(r"(?<=[\w)`]{2}[.!?]) ", paragraph, maxsplit=1)[0], limit)
