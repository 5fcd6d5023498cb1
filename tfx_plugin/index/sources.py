"""The outlines of a folder's source files, read again only where a file has changed."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.git.secrets import holds_secret
from tfx_plugin.index import patterns, python
from tfx_plugin.index.files import File, is_borrowed
from tfx_plugin.index.outline import Outline, Symbol
from tfx_plugin.state import paths
from tfx_plugin.state.files import read_record, try_write_json

MAX_FILE_BYTES = 1_000_000
MAX_BYTES = 50_000_000
_CACHE_VERSION = 1


@dataclass
class Sources:
    outlines: dict[str, Outline] = field(default_factory=dict)
    size: int = 0
    refreshed: int = 0
    left_out: int = 0
    """Source files past a limit, unreadable, or not valid Python."""


def read_sources(folder: Path, files: list[File]) -> Sources:
    cache = os.path.join(paths.cache_dir(), "index", f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.json")
    known = read_record(cache, _CACHE_VERSION).get("files", {})
    sources, kept = Sources(), {}
    for file in filter(_is_source, files):
        if file.size > MAX_FILE_BYTES or sources.size + file.size > MAX_BYTES:
            sources.left_out += 1
            continue
        sources.size += file.size
        stamp, fields = known.get(file.name, (None, None))
        if stamp != [file.size, file.changed]:
            fields = _outline(folder, file.name)
            sources.refreshed += 1
        kept[file.name] = ([file.size, file.changed], fields)
        if fields:
            outline = Outline(*fields)
            sources.outlines[file.name] = outline._replace(symbols=[Symbol(*symbol) for symbol in outline.symbols])
        else:
            sources.left_out += 1
    if sources.refreshed or kept.keys() != known.keys():
        try_write_json(cache, {"version": _CACHE_VERSION, "files": kept})
    return sources


def _is_source(file: File) -> bool:
    return (file.name.endswith(".py") or bool(patterns.language_of(file.name))) and not is_borrowed(file.name)


def _outline(folder: Path, name: str) -> Outline | None:
    try:
        source = (folder / name).read_bytes()
    except OSError:
        return None
    if language := patterns.language_of(name):
        outline = patterns.outline(source, language)
        # Any word counts as a use here, even a key in a string, and uses go to the cache.
        return outline._replace(uses=[use for use in outline.uses if not holds_secret(use)])
    return python.outline(source, python.module_of(f"{folder.name}/{name}"))
