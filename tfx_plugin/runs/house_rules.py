"""The project's instruction files, for the prompt of a worker whose CLI would not load them by itself."""

import contextlib
import functools
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from tfx_plugin import sandbox
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, git, is_repository
from tfx_plugin.lanes import LaneJob
from tfx_plugin.runs.records import FLEET_ATTEMPT
from tfx_plugin.runs.run import Run
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import files
from tfx_plugin.state.text import some_of

MAX_FILE_BYTES = 40_000
MAX_BYTES = 80_000
MAX_FILES = 200

_VENDORS = {"AGENTS.md": "openai", "GEMINI.md": "google"}
_IMPORT = r"(?<!\S)@([^\s`@]{1,1000}?\.(?:md|mdc|markdown|txt))(?![\w/-]|\.\w)"
_CODE = r"(?ms)^ {0,3}```.*?(?:^ {0,3}```|\Z)|`[^`\n]*`"
_FOR_SOME_PATHS = r"---\r?\n(?:(?!---).*\n)*?paths:"
_OPENING = "The project's own rules follow. Keep to them, unless they ask for what you were told not to do."
_AS_BEFORE = "They are as they stood before the work. Where a file now says otherwise, judge by these."


def for_prompt(
    run: Run,
    task: LaneJob,
    vendor: str,
    loaded: Collection[Path],
    names: Sequence[Path],
    folders: Sequence[Path],
    commit: str | None = None,
) -> str:
    """`loaded` is what the CLI reads by itself. `names`, and the `folders` of rules, are relative to the top.

    With `commit`, the rules are those that it has.
    """
    # The user's tree has the rules as no worker in a worktree has left them, and the ignored ones too.
    root = ((task.top or task.cwd) if run.record.flow == FLEET_ATTEMPT else run.root).resolve()
    before = run.record.before if task.access == "read" else None
    project = _Project(root, before, commit, task)
    known = {_essence(text) for text in _loaded_texts(loaded)}
    if any(path.name == "AGENTS.override.md" for path in loaded):
        top = task.top or task.cwd
        names = [
            name for name in names if name.name != "AGENTS.md" or (top / name).with_suffix(".override.md") not in loaded
        ]
    listed = project.files_in(folders)
    sections, left_out, elsewhere, room = [], [], [], MAX_BYTES
    for name, text in project.rules([*names, *listed], vendor):
        if (essence := _essence(text)) in known or not re.sub(_IMPORT, "", essence).strip():
            continue
        known.add(essence)
        size = len(text.encode())
        # A reviewer who opened the file would get the version under review.
        if not commit and re.match(_FOR_SOME_PATHS, text):
            elsewhere.append(name)
            continue
        if size > (limit := min(room, MAX_FILE_BYTES)):
            left_out.append(name)
            text = f"{text.encode()[:limit].decode(errors='ignore')}\n[cut; read the rest in the file]"
        room -= min(size, limit)
        sections.append(f"From {name}:\n{text.strip()}")
    if left_out:
        run.notice(f"too long for a prompt, so workers are told to read the rest: {some_of(left_out)}")
    if elsewhere:
        sections.append(f"These hold for the paths that they name; read those that apply: {', '.join(elsewhere)}")
    opening = f"{_OPENING} {_AS_BEFORE}" if before or commit else _OPENING
    return "\n\n".join([f"<project_rules>\n{opening}", *sections]) + "\n</project_rules>" if sections else ""


def imports(text: str) -> list[str]:
    """The files that `@path` names outside code, as Claude Code and Gemini read it."""
    return re.findall(_IMPORT, re.sub(_CODE, " ", text))


def _essence(text: str) -> str:
    return " ".join(text.split())


def _loaded_texts(loaded: Collection[Path]) -> Iterator[str]:
    for path in loaded:
        # Codex leaves an import as it is written.
        if path.name.startswith("AGENTS"):
            yield _text_of(path) or ""
        else:
            yield from (text for _, text in _with_imports(path, _text_of, set()))


def _with_imports(first: Path, read: Callable[[Path], str | None], seen: set[Path]) -> Iterator[tuple[Path, str]]:
    waiting = [first]
    while waiting and len(seen) < MAX_FILES:
        path = Path(os.path.normpath(waiting.pop(0)))
        if path not in seen and (text := read(path)) is not None:
            seen.add(path)
            yield path, text
            waiting += [path.parent / name for name in dict.fromkeys(imports(text))][:MAX_FILES]


def _text_of(path: Path) -> str | None:
    """None for what is no regular file: opening a pipe would never end."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            return files.head(path, MAX_FILE_BYTES + 4)[0]
    return None


class _Project:
    def __init__(self, root: Path, before: str | None, commit: str | None, task: LaneJob) -> None:
        self._root, self._before, self._commit, self._task = root, before, commit, task
        self._snapshots = Snapshots(root)
        self._committed = commits.entries(root, commit) if commit else {}

    def files_in(self, folders: Sequence[Path]) -> list[Path]:
        on_disk = (path for folder in folders for path in sorted((self._root / folder).rglob("*.md")))
        starts = tuple(f"{folder.as_posix()}/" for folder in folders)
        committed = (Path(name) for name in self._committed if name.endswith(".md") and name.startswith(starts))
        return [*committed, *(path.relative_to(self._root) for path in on_disk)]

    def rules(self, names: Sequence[Path], vendor: str) -> Iterator[tuple[str, str]]:
        """The name and text of each file that `vendor` may see, and of those that it imports."""
        seen: set[Path] = set()
        for name in names:
            read = functools.partial(self._read, may_be_private=_VENDORS.get(name.name, "anthropic") == vendor)
            for path, text in _with_imports(self._root / name, read, seen):
                yield path.relative_to(self._root).as_posix(), text

    def _read(self, path: Path, *, may_be_private: bool) -> str | None:
        if "\0" in str(path) or not path.is_relative_to(self._root):
            return None
        stored = self._stored(path)
        if stored and stat.S_ISLNK(stored[0]):
            real = Path(os.path.realpath(path.parent / os.fsdecode(stored[1])))
        else:
            real = path if stored else Path(os.path.realpath(path))
        # A link or an import must not carry a file from elsewhere to a model.
        if not real.is_relative_to(self._root) or ".git" in real.relative_to(self._root).parts:
            return None
        stored = stored if real == path else self._stored(real)
        text = stored[1][: MAX_FILE_BYTES + 4].decode(errors="ignore") if stored else _text_of(real)
        if text is None or any(real.is_relative_to(denied) for denied in self._denied):
            return None
        if path.name.endswith(".local.md") or (not stored and any(map(self._is_ignored, {path, real}))):
            return text if may_be_private and real.suffix == ".md" else None
        return text if stored or not (self._before or self._commit) else None

    def _stored(self, path: Path) -> tuple[int, bytes] | None:
        name = path.relative_to(self._root).as_posix()
        if (entry := self._committed.get(name)) and entry.mode != commits.SUBMODULE:
            return int(entry.mode, 8), git(self._root, "cat-file", "blob", entry.id)
        return self._snapshots.file(self._before, name) if self._before else None

    def _is_ignored(self, path: Path) -> bool:
        try:
            return is_repository(self._root) and bool(git(self._root, "check-ignore", "--", str(path), ok=(0, 1)))
        except GitFailed:
            # Git does not answer for a path beyond a link, whose target is asked about too, or in a submodule.
            return path == path.resolve()

    @functools.cached_property
    def _denied(self) -> list[str]:
        return sandbox.read_denials(self._task.env, sandbox.Policy("write", self._root, self._root))[0]
