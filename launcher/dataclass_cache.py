"""Bytecode for the methods that `dataclasses` writes, kept beside that of our modules.

Python compiles those methods again at every start, which is a third of the time that `tfx auto` spends on imports.
The key is the source itself, so an entry cannot be out of date.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import marshal
import os
from typing import Any

_MAX_ENTRIES = 10_000


def install(path: str) -> None:
    """`path` is for this version of Python alone, and must be as safe from workers as our own bytecode is."""
    known = _load(path)
    loaded = len(known)

    def cached_exec(source: str, *namespaces: Any) -> None:
        if source not in known:
            known[source] = marshal.dumps(compile(source, "<string>", "exec"))
        exec(marshal.loads(known[source]), *namespaces)

    def save_additions() -> None:
        if len(known) > loaded:
            _save(path, known)

    # For that module alone, this hides the built-in.
    vars(dataclasses)["exec"] = cached_exec
    atexit.register(save_additions)


def _load(path: str) -> dict[str, bytes]:
    try:
        with open(path, "rb") as file:
            known = marshal.loads(file.read())
    except (OSError, EOFError, TypeError, ValueError):
        return {}
    return known if isinstance(known, dict) and len(known) < _MAX_ENTRIES else {}


def _save(path: str, known: dict[str, bytes]) -> None:
    sibling = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(sibling, "wb") as file:
            marshal.dump(known, file)
        os.replace(sibling, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.remove(sibling)
