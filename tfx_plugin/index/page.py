"""The map as text, within a budget of tokens."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import folders_above
from tfx_plugin.git.secrets import masked
from tfx_plugin.index.files import File, Manifests, is_test, is_vendored, list_files
from tfx_plugin.index.outline import Outline, Symbol, public_names
from tfx_plugin.index.sources import Sources, rank_symbols, read_sources
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line

BUDGET = 3000
BYTES_PER_TOKEN = 3
_SYMBOLS_PER_FILE = 8


@dataclass(frozen=True)
class RepositoryMap:
    text: str
    tokens: int
    budget: int
    files: int
    source_bytes: int
    refreshed: int
    left_out: int


def build_map(folder: Path, budget: int = BUDGET) -> RepositoryMap:
    if not (files := list_files(folder)):
        raise Misuse(f"{folder} has no file to map that git does not ignore", fix="name a project's folder")
    sources, manifests = read_sources(folder, files), Manifests(folder, files)
    outlines, room = sources.outlines, budget * BYTES_PER_TOKEN
    title = f"# Map of {_clean(folder.name, 40)}"
    text = _section(title, [_size_summary(files, sources), *manifests.problems, manifests.description()], room // 2)
    text += _section("\n## Entry points", [*manifests.entry_points(), *_entry_points(outlines)], room // 10)
    text += _section("\n## Commands", manifests.commands(), room // 10)
    text += _section("\n## Layout (files)", _layout(files, outlines), room // 4, in_order=True)
    text += _symbols(rank_symbols(folder.name, outlines), outlines, room - _size(text))
    tokens = math.ceil(_size(text) / BYTES_PER_TOKEN)
    return RepositoryMap(text.rstrip(), tokens, budget, len(files), sources.size, sources.refreshed, sources.left_out)


def _size_summary(files: list[File], sources: Sources) -> str:
    lines = Counter[str]()
    for outline in sources.outlines.values():
        lines[outline.language] += outline.lines
    facts = [f"{len(files):,} files", *(f"{count:,} lines of {language}" for language, count in lines.most_common(3))]
    unread = f" Source files too large or not parsed: {sources.left_out:,}." if sources.left_out else ""
    return f"{', '.join(facts)}.{unread}"


def _entry_points(outlines: Mapping[str, Outline]) -> Iterator[str]:
    for name, exports in public_names(outlines):
        yield f"{name} exports {', '.join(exports)}"
    if programs := [name for name, outline in outlines.items() if outline.is_program and not is_test(name)]:
        yield f"Programs: {', '.join(programs)}"


def _layout(files: list[File], outlines: Mapping[str, Outline]) -> Iterator[str]:
    """The top-level folders, then the largest. Nested folders with one file, and those inside tests, are left out."""
    sizes = Counter(folder for file in files for folder in folders_above(file.name))
    if top := [file.name for file in files if "/" not in file.name and not file.name.startswith((".", "_"))]:
        yield f"./ {', '.join(top)}"
    for folder in sorted(sizes, key=lambda folder: (folder.count("/") > 1, -sizes[folder], folder)):
        parent = folder[: folder.rfind("/", 0, -1) + 1]
        if not parent or not (sizes[folder] == 1 or is_test(parent) or is_vendored(folder)):
            package = outlines.get(f"{folder}__init__.py")
            yield f"{folder} ({sizes[folder]}) {package.summary if package else ''}"


def _section(heading: str, lines: Iterable[str], room: int, *, in_order: bool = False) -> str:
    """As many of the first lines as fit."""
    kept = []
    room -= _size(heading) + 1
    for line in filter(None, lines):
        # A long list is cut, so that it leaves room for the next.
        line = _clean(line, min(400, max(room // 2, 120)))
        if (room := room - _size(line) - 1) < 0:
            break
        kept.append(line)
    return "\n".join([heading, *(sorted(kept) if in_order else kept), ""]) if kept else ""


def _symbols(symbols: list[tuple[str, Symbol]], outlines: Mapping[str, Outline], room: int) -> str:
    heading = "\n## Main symbols, the most used first\n"
    room -= _size(heading)
    titles: dict[str, str] = {}
    labels: dict[str, list[str]] = {}
    for name, symbol in symbols:
        if len(labels.get(name, ())) == _SYMBOLS_PER_FILE:
            continue
        title = titles.get(name) or _clean(f"{name}: {outlines[name].summary}", 400)
        label = _clean(symbol.label, 80)
        if (room := room - _size(f", {label}" if name in titles else f"{title}\n  {label}\n")) < 0:
            break
        titles[name] = title
        labels.setdefault(name, []).append(label)
    return heading + "".join(f"{titles[name]}\n  {', '.join(labels[name])}\n" for name in titles) if titles else ""


def _clean(text: str, limit: int) -> str:
    return one_line(masked(text), limit)


def _size(text: str) -> int:
    return len(text.encode())
