"""The files that a map may mention, and what the project's manifests declare."""

import json
import os
import re
import stat
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.config.files import read_text
from tfx_plugin.git.command import TOOL_CACHES, find_root, git, is_repository, scratch_repository, split_paths
from tfx_plugin.git.secrets import is_secret_name
from tfx_plugin.index.outline import first_sentence
from tfx_plugin.snapshots.tree import require_project
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field

MAX_FILES = 200_000
_TEST = re.compile(r"(^|/)(tests?|__tests__|spec|testdata|fixtures)/|(^|/)test_[^/]*$|[._](test|spec)\.\w+$")
_VENDORED = re.compile(r"(^|/)(_?vendor|third_party|node_modules|dist)/|\.min\.js$")


_RECIPES = {"makefile": "make", "gnumakefile": "make", "justfile": "just"}
_RECIPE = re.compile(r"^([A-Za-z][\w-]*)(?: [^:=\n]*)?:(?![:=])", re.MULTILINE)
_IMPLIED = {"cargo.toml": "cargo build, cargo test", "go.mod": "go build ./..., go test ./...", "tox.ini": "tox"}
_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_SCRIPT_FOLDERS = ("", "scripts", "script", "tools", ".ci")


@dataclass(frozen=True)
class File:
    name: str
    size: int
    changed: int
    is_executable: bool


def list_files(folder: Path) -> list[File]:
    """The regular files that are neither ignored nor named like a secret. Deep ones are last, so limits cut them."""
    top = find_root(folder)
    try:
        require_project(top)
    except Misuse:
        raise Misuse(f"{top} is a home folder, or too large to map without git", fix="name a project") from None
    names = _names(folder, is_repository(top))
    if len(names) > MAX_FILES:
        raise Misuse(f"{folder} has over {MAX_FILES:,} files", fix="map a part of it: `tfx index FOLDER`")
    below_top = folder.relative_to(top).as_posix()
    shown = [name for name in names if not is_secret_name(f"{below_top}/{name}")]
    return list(_regular(folder, sorted(shown, key=lambda name: (name.count("/"), name))))


def is_test(name: str) -> bool:
    return _TEST.search(name) is not None


def is_vendored(name: str) -> bool:
    return _VENDORED.search(name) is not None


def _names(folder: Path, in_repository: bool) -> set[str]:
    def ls_files(*options: str, outside: tuple[str, ...] = ()) -> set[str]:
        excluded = ("--exclude-standard", *(f"--exclude={name}" for name in TOOL_CACHES))
        return set(split_paths(git(folder, *outside, "ls-files", "-z", *excluded, *options)))

    if in_repository:
        return ls_files("--cached", "--others") - ls_files("--cached", "--ignored")
    with scratch_repository() as repository:
        return ls_files("--others", outside=(f"--git-dir={repository}", "--work-tree=."))


def _regular(folder: Path, names: list[str]) -> Iterator[File]:
    # Git still lists a tracked file after a link has taken the place of its folder.
    parents = {os.path.dirname(name) for name in names}
    unlinked = {parent for parent in parents if Path(os.path.realpath(folder / parent)) == folder / parent}
    for name in names:
        with suppress(OSError):
            status = os.lstat(f"{folder}/{name}")
            if stat.S_ISREG(status.st_mode) and os.path.dirname(name) in unlinked:
                changed = max(status.st_mtime_ns, status.st_ctime_ns)
                yield File(name, status.st_size, changed, bool(status.st_mode & stat.S_IXUSR))


class Manifests:
    """What the files at the top of a project declare: its description, entry points and commands."""

    def __init__(self, folder: Path, files: Sequence[File]) -> None:
        self._top = {file.name.lower(): folder / file.name for file in files if "/" not in file.name}
        self._executables = [file.name for file in files if file.is_executable and _is_script(file.name)]
        self.problems: list[str] = []
        self._python = self._parsed("pyproject.toml", tomllib.loads)
        self._node = self._parsed("package.json", json.loads)

    def description(self) -> str:
        prose = re.search(r"^[^\W\d_].*(\n.+)*", self._text("readme.md"), re.MULTILINE)
        said = field(self._python, "project", "description") or field(self._node, "description")
        return first_sentence(str(said or (prose[0] if prose else "")), 200)

    def entry_points(self) -> Iterator[str]:
        programs = _table(self._python, "project", "scripts") | _table(self._node, "bin")
        programs |= {key: path for key in ("bin", "main") if isinstance(path := field(self._node, key), str)}
        yield from (f"{name}: {target}" for name, target in programs.items())
        yield from self._executables_in("bin")

    def commands(self) -> Iterator[str]:
        """Only the names are given, since a script's text may contain a key."""
        if scripts := _table(self._node, "scripts"):
            runner = next((runner for lock, runner in _RUNNERS.items() if lock in self._top), "npm")
            yield f"{runner} run: {', '.join(scripts)}"
        for name, program in _RECIPES.items():
            if recipes := dict.fromkeys(_RECIPE.findall(self._text(name))):
                yield f"{program}: {', '.join(recipes)}"
        if field(self._python, "tool", "pytest") or "pytest.ini" in self._top:
            yield "pytest"
        yield from (commands for name, commands in _IMPLIED.items() if name in self._top)
        yield from self._executables_in(*_SCRIPT_FOLDERS)

    def _executables_in(self, *folders: str) -> Iterator[str]:
        if names := [name for name in self._executables if name.rpartition("/")[0] in folders]:
            yield ", ".join(names)

    def _text(self, name: str) -> str:
        try:
            return (read_text(self._top[name]) or "").replace("\r\n", "\n")
        except (KeyError, Misuse):
            return ""

    def _parsed(self, name: str, parse: Callable[[str], object]) -> object:
        try:
            return parse(self._text(name)) if name in self._top else None
        except (ValueError, RecursionError):
            self.problems.append(f"{name} could not be parsed, so what it declares is missing here.")
            return None


def _is_script(name: str) -> bool:
    return Path(name).suffix in ("", ".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl")


def _table(value: object, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := field(value, *keys), dict) else {}
