"""Adding and removing one table of a TOML text, with every other byte kept.

These are splices, so the caller must parse the result and compare it with what was meant.
"""

import re
from collections.abc import Sequence
from typing import Any

import tomli_w


def put(text: str, keys: Sequence[str], table: dict[str, Any]) -> str:
    for key in reversed(keys):
        table = {key: table}
    newline = "\r\n" if "\r\n" in text else "\n"
    block = tomli_w.dumps(table).rstrip().replace("\n", newline)
    if not text:
        return block + newline
    body = re.sub(r"\r?\n\Z", "", text)
    return body + newline * 2 + block + text[len(body) :]


def drop(text: str, keys: Sequence[str]) -> str:
    """A table ends at its last key: the comments after that introduce the next table."""
    name = r"\.".join(rf"[\"']?{re.escape(key)}[\"']?" for key in keys)
    header = rf"[ \t]*\[{name}(?:\.[^\r\n]*)?\][^\r\n]*"
    blank_or_comment, key_line = r"\r?\n[ \t]*(?:#[^\r\n]*)?", r"\r?\n[ \t]*[^\s#\[][^\r\n]*"
    rest = re.sub(rf"(?:\A|(?:\r?\n){{1,2}}){header}(?:(?:{blank_or_comment})*{key_line})*", "", text)
    return rest.lstrip("\r\n") if re.match(header, text) else rest
