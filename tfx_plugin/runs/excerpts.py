"""Bounded pieces of files that may be huge."""

import os
from pathlib import Path


def head(path: Path, limit: int) -> tuple[str, bool]:
    """The first `limit` bytes as text, and whether there was more."""
    try:
        with path.open("rb") as file:
            return file.read(limit).decode(errors="ignore"), bool(file.read(1))
    except FileNotFoundError:
        return "", False


def tail(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - limit))
            return file.read(limit).decode(errors="replace").strip()
    except FileNotFoundError:
        return ""


def last_lines(path: Path, limit: int) -> str:
    """Like `tail`, but without the stump of a line that the limit has cut."""
    text = tail(path, limit)
    return (text.partition("\n")[2] or text) if head(path, limit)[1] else text
