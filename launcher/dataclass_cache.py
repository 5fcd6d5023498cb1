"""Bytecode for the methods that `dataclasses` writes, kept beside that of our modules.

Python compiles those methods again at every start, which is a third of the time that `tfx auto` spends on imports.
The key is the source itself, so an entry cannot be out of date. Each module has a file, so a command reads only what
it imports.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import marshal
import os
from typing import Any


def install(prefix: str) -> None:
    """`prefix` is for this version of Python alone, and must be as safe from workers as our own bytecode is."""
    saved: dict[str, dict[str, bytes]] = {}
    used: dict[str, dict[str, bytes]] = {}

    def cached_exec(source: str, module: dict[str, Any], *namespaces: Any) -> None:
        if (path := f"{prefix}.{module.get('__name__')}") not in saved:
            saved[path], used[path] = _load(path), {}
        code = used[path].get(source) or saved[path].get(source) or marshal.dumps(compile(source, "<string>", "exec"))
        used[path][source] = code
        exec(marshal.loads(code), module, *namespaces)

    def save_changes() -> None:
        for path, methods in used.items():
            if methods.keys() - saved[path].keys():
                _save(path, methods)

    # For that module alone, this hides the built-in.
    vars(dataclasses)["exec"] = cached_exec
    atexit.register(save_changes)


def _load(path: str) -> dict[str, bytes]:
    try:
        with open(path, "rb") as file:
            known = marshal.loads(file.read())
    except (OSError, EOFError, TypeError, ValueError):
        return {}
    return known if isinstance(known, dict) else {}


def _save(path: str, known: dict[str, bytes]) -> None:
    sibling = f"{path}.{os.urandom(4).hex()}"
    try:
        with open(sibling, "wb") as file:
            marshal.dump(known, file)
        os.replace(sibling, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.remove(sibling)
