"""Reading the outlines of a folder's source files, with a cache, and ranking their symbols."""

import math
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.git.secrets import holds_secret
from tfx_plugin.index.files import File, is_test, is_vendored
from tfx_plugin.index.outline import (
    PYTHON,
    Outline,
    Symbol,
    import_scopes,
    language_of,
    module_of,
    pattern_outline,
    public_names,
    python_outline,
)
from tfx_plugin.state import paths
from tfx_plugin.state.files import read_record, try_write_json

MAX_FILE_BYTES = 1_000_000
MAX_BYTES = 50_000_000
_CACHE_VERSION = 1


# A library's users are in other repositories.
_USES_OF_A_PUBLIC_NAME = 10


@dataclass
class Sources:
    outlines: dict[str, Outline] = field(default_factory=dict)
    size: int = 0
    refreshed: int = 0
    left_out: int = 0
    """Source files past a limit, unreadable, or not valid Python."""


def read_sources(folder: Path, files: list[File]) -> Sources:
    cache = os.path.join(paths.cache_dir(), "index", f"{paths.key_of(folder)}.json")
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
    return (file.name.endswith(".py") or bool(language_of(file.name))) and not is_vendored(file.name)


def _outline(folder: Path, name: str) -> Outline | None:
    try:
        source = (folder / name).read_bytes()
    except OSError:
        return None
    if language := language_of(name):
        outline = pattern_outline(source, language)
        # Any word counts as a use here, even a key in a string, and uses go to the cache.
        return outline._replace(uses=[use for use in outline.uses if not holds_secret(use)])
    return python_outline(source, module_of(f"{folder.name}/{name}"))


def rank_symbols(project: str, outlines: Mapping[str, Outline]) -> list[tuple[str, Symbol]]:
    """Symbols with their files, by how many other files use them, weighted by the logarithm of their length."""
    users = Counter(use for outline in outlines.values() for use in outline.uses)
    for name, exports in public_names(outlines):
        package = module_of(f"{project}/{name}")[-2]
        users.update({f"{package}:{export}": _USES_OF_A_PUBLIC_NAME for export in exports})
    defined = []
    for name, outline in outlines.items():
        is_python = outline.language == PYTHON
        scopes = import_scopes(module_of(f"{project}/{name}")) if is_python else {outline.language}
        for symbol in [] if is_test(name) else outline.symbols:
            defined.append((name, symbol, [use for scope in scopes if (use := f"{scope}:{symbol.name}") in users]))
    # A use that could refer to several symbols is divided among them.
    meanings = Counter(use for _, _, uses in defined for use in uses)

    def weight(symbol: Symbol, uses: list[str]) -> float:
        return (1 + math.fsum(users[use] / meanings[use] for use in uses)) * math.log2(2 + symbol.lines)

    return [(name, symbol) for name, symbol, _ in sorted(defined, key=lambda entry: -weight(*entry[1:]))]
