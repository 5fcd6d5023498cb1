"""The work to be judged: a folder as it is now, what it was at the start, and which changed files define the check.

Counting a file as part of the check costs another run, and at worst a review. Missing one could verify bad work. So
where a file may be either, it counts.
"""

import ast
import hashlib
import json
import os
import re
import stat
import sys
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from tfx_plugin.git import commits
from tfx_plugin.git.command import TOOL_CACHES, git, is_build_folder, is_dependency_folder, split_paths
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.snapshots.tree import ignored_paths
from tfx_plugin.state import files

_TEST_FILE = r"""(?x)
      (^|/) (?i: _*tests?_* | specs? | __snapshots__ | __mocks__ | _*fixtures?_* | test[_-]?(data|utils?|suite)
               | goldens? | e2e | [\w-]+[._-]tests ) /
    | (^|/) ( test[_-][^/]* | tests?\.\w+ | conftest\.py | _?test(ing|utils?|helpers?)\.\w+ | expected[^/]* ) $
    | [._-] (test|spec)s? \.\w+ $
    | [a-z0-9] (Test|Spec)s? \.\w+ $
    | \. (snap|golden|expected|ambr|bats|feature) $
"""
_RUNNER_SETTINGS = r"""(?x)
      (^|/) ( pyproject\.toml | setup\.cfg | tox\.(ini|toml) | noxfile\.py | pytest\.(ini|toml) | uv\.toml
            | (site|user)customize\.py | [^/]+\.pth | mypy\.ini | ruff\.toml | pyrightconfig\.json
            | package\.json | pnpm-workspace\.yaml | (ts|js)config[^/]*\.json | [^/]+\.(config|setup)\.\w+
            | (jest|vitest)[.-][^/]+ | setupTests\.\w+ | (GNU)?[mM]akefile | [^/]+\.mk | [jJ]ustfile | Taskfile\.ya?ml
            | go\.(mod|work) | Cargo\.toml | rust-toolchain(\.toml)? | pom\.xml | [^/]+\.gradle(\.kts)? | gradlew
            | Rakefile | mix\.exs | phpunit\.xml[^/]* | \.[^/]+ ) $
    | (^|/) ( \.cargo | \.config | \.yarn | \.triflux | node_modules | [^/]+\.(dist|egg)-info ) /
"""
# Inside a dependency folder, the other hidden files and folders are caches and locks.
_HIDDEN_DEPENDENCIES = (".bin", ".pnpm", ".store")

IgnoredKind = Literal["dependency", "build", "cache", "other"]

MAX_PARSED_BYTES = 2_000_000

_INTERPRETER = r"(python|pypy)[\d.]*|node|tsx|ts-node|deno|bun|(ba|da|z)?sh|ruby|perl|php|lua|Rscript|source|\.|run"
_WRAPPER = r"\w+=.*|[@!-].*|\d+[smh]?|env|exec|time|timeout|nice|npx|uv|poetry|go|coverage|if|then|do|else"
_SETTINGS_FLAG = r"""(?x) (?:^|\s) (?:
      -[cp] | (?<!\btest\s) (?<![\[!]\s) (?<!\s-[ao]\s) -f | -r  # `test -f FILE` loads nothing.
    | --(?:config|file|require|import|rcfile|loader|env-file)[\w-]* ) [ =] ([^\s;&|]+)
"""
_SETUP_FILE = r"(?i)(?:setup|teardown|environment|plugins|require|transform)\w*\W{1,6}[\[\s\"']([^\]\n]*)"
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "coverage", "tox", "nox", "mypy", "ruff"}
_SOURCE = r"\.(pyi?|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|cc|cpp|h|hpp|php|sh|exs?|swift|vue|svelte)$"
_DOCUMENT = r"(?i)\.(md|rst|adoc)$|(^|/)(readme|change|history|news|licen[sc]e|authors|manifest|docs?/)"
_HELPER_NAME = r"(?i)(helpers?|support|harness|check\w*|verif\w+|assert\w*)$"
_HELPER_CODE = r"""(?mx)
      ^\s* (import|from) \s+ (pytest|unittest) \b | "testing" | ['"] (chai|vitest|@jest/globals|node:test) ['"]
    | \b (def|function|func) \s+ (?i: assert | expect ) \w* \s* \(
"""
_RUST_TOKEN = r"""(?sx) //[^\n]* | /\*.*?\*/ | \bb?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])' | [{};]"""
_RUST_TEST = r"#\[(?:cfg\((?:all\()?test\b[^\]]*|(?:\w+::)*test(?:\([^\]]*)?)\][^{;]*?\b(?:mod|fn)\s+(\w+)"
_RUST_DOC = r"(?m)((?:^[ \t]*//[/!].*\n)+)(?:[ \t]*#\[.*\n)*(?:.*?\b(?:fn|struct|enum|trait|macro_rules!)\s+(\w+))?"


class Original(NamedTuple):
    mode: int
    content: bytes


class IgnoredFile(NamedTuple):
    name: str
    kind: IgnoredKind
    written: float


class Work(ABC):
    """Each property is read once, so take a new `Work` after the folder has changed. Names are relative to it."""

    def __init__(self, folder: Path, start: str, git_options: Sequence[str] = ()) -> None:
        self.folder, self.start, self.git_options = folder, start, git_options

    @abstractmethod
    def original(self, name: str) -> Original | None:
        """The file as it was at the start."""

    @abstractmethod
    def _find_changed(self) -> list[str]: ...

    @cached_property
    def changed(self) -> list[str]:
        return self._find_changed()

    @cached_property
    def ignored(self) -> dict[str, IgnoredKind]:
        """A folder's name ends in a slash, and what is in it is not listed."""
        return {name: self._kind_of(name) for name in ignored_paths(self.folder, *self.git_options)}

    @cached_property
    def ignored_files(self) -> list[IgnoredFile]:
        return [file for name, kind in self.ignored.items() if kind != "cache" for file in self._walk(name, kind)]

    def digest(self, names: Sequence[str] | None = None) -> str:
        """Of these files as they are now; by default, of all that changed."""
        total = hashlib.sha256()
        for name in self.changed if names is None else names:
            total.update(os.fsencode(name) + b"\0")
            with suppress(OSError):
                total.update(b"%o" % (mode := os.lstat(self.folder / name).st_mode & ~0o677))
                if stat.S_ISLNK(mode):
                    total.update(os.fsencode(os.readlink(self.folder / name)))
                elif stat.S_ISREG(mode):
                    with (self.folder / name).open("rb") as file:
                        total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()[:16]

    def remove_bytecode(self, since: float) -> None:
        """Python trusts a .pyc by its source's size and second, so a stale or planted one would hide the source."""
        stems = {Path(name).stem for name in self.changed if name.endswith(".py")}
        for folder in (name for name in self.ignored if name.endswith("__pycache__/")):
            with suppress(OSError):
                for file in (self.folder / folder).glob("*.pyc"):
                    if file.name.partition(".")[0] in stems or file.lstat().st_ctime > since:
                        file.unlink()

    def _kind_of(self, name: str) -> IgnoredKind:
        path = self.folder / name
        if is_dependency_folder(path):
            return "dependency"
        return "cache" if path.name in TOOL_CACHES else "build" if is_build_folder(path) else "other"

    def _walk(self, name: str, kind: IgnoredKind) -> Iterator[IgnoredFile]:
        pending = [name.rstrip("/")]
        while pending:
            with suppress(OSError):
                status = os.lstat(f"{self.folder}/{(name := pending.pop())}")
                if not stat.S_ISDIR(status.st_mode):
                    # uv and pnpm link one file into many projects, and each new link changes its ctime.
                    yield IgnoredFile(name, kind, status.st_mtime if status.st_nlink > 1 else status.st_ctime)
                    continue
                for child in os.listdir(f"{self.folder}/{name}"):
                    is_hidden = kind == "dependency" and child[0] == "." and child not in _HIDDEN_DEPENDENCIES
                    if not (is_hidden or child == "__pycache__"):
                        pending.append(f"{name}/{child}")


class SnapshotWork(Work):
    """The user's tree against a snapshot. The snapshot of how it is now is kept under `name`."""

    def __init__(self, root: Path, start: str, name: str) -> None:
        super().__init__(root, start)
        self._snapshots, self._name = Snapshots(root), name

    def original(self, name: str) -> Original | None:
        found = self._snapshots.file(self.start, name)
        return found and Original(*found)

    @cached_property
    def content_id(self) -> str:
        return self._snapshots.content_id(self._now)

    def _find_changed(self) -> list[str]:
        return self._snapshots.changed(self.start, self._now)

    @cached_property
    def _now(self) -> str:
        return self._snapshots.take(self._name, since=self.start).id


class CommitWork(Work):
    """A checkout against a commit. What is `provided` came from the user's ignored files, and is not part of it.

    The folder `untracked` has the user's untracked files as they were, which count as part of the start.
    """

    def __init__(
        self,
        folder: Path,
        start: str,
        git_options: Sequence[str] = (),
        provided: Sequence[str] = (),
        untracked: Path | None = None,
    ) -> None:
        super().__init__(folder, start, git_options)
        self._provided, self._untracked = provided, untracked

    def original(self, name: str) -> Original | None:
        entry = self._git("--literal-pathspecs", "ls-tree", "-z", self.start, "--", name).split()
        if entry[1:2] == [b"blob"]:
            return Original(int(entry[0], 8), self._git("cat-file", "--filters", f"{self.start}:{name}"))
        if not (self._untracked and name in self._given):
            return None
        path = self._untracked / name
        return Original(
            path.lstat().st_mode, os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        )

    def _find_changed(self) -> list[str]:
        from tfx_plugin.git.checkout import fingerprint

        tracked = self._git("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules", self.start, "--")
        found = {*split_paths(tracked), *commits.untracked(self.folder, *self.git_options, leaving=self._provided)}
        given = self._untracked
        edited = {name for name in self._given if given and fingerprint(given, name) != fingerprint(self.folder, name)}
        return sorted(found - self._given | edited)

    @cached_property
    def _given(self) -> set[str]:
        if not (top := self._untracked):
            return set()
        names = {path.relative_to(top).as_posix() for path in top.rglob("*") if path.is_symlink() or path.is_file()}
        return names and names.difference(split_paths(self._git("ls-tree", "-r", "-z", "--name-only", self.start)))

    def _git(self, *args: str) -> bytes:
        return git(self.folder, *self.git_options, *args)


def is_test_file(name: str) -> bool:
    return re.search(_TEST_FILE, name) is not None and not name.startswith("openspec/")


def is_runner_setting(name: str) -> bool:
    return re.search(_RUNNER_SETTINGS, name) is not None


Versions = dict[str, Original | None]
"""Files to put in a copy of the work in place of its own. None removes one."""


@dataclass(frozen=True)
class Split:
    users_tests: Versions
    """What turns the work into the new code with the check as it was. Its keys are the edits to the check."""
    old_code: Versions
    """What turns the work into the old code with the new check."""


def split_changes(work: Work, command: str, cwd: str, tested_files: Collection[str]) -> Split:
    """`cwd` is where the command runs, below the work's folder. The runner found tests in `tested_files`."""
    named = _named_files(work, command, cwd)
    split = Split({}, {})
    for name in work.changed:
        old = work.original(name)
        if is_test_file(name) or name in named or _sets_up_runner(work, name, old) or _serves_tests(work, name, old):
            split.users_tests[name] = old
        elif old is None and _shadows_a_module(work, name, cwd):
            split.users_tests[name] = None
        elif name.endswith(".rs") or (name.endswith(".py") and (name in tested_files or "doctest" in command)):
            _split_source(work, name, old, split)
        else:
            (split.users_tests if name in tested_files else split.old_code)[name] = old
    return split


def _text(work: Work, name: str) -> str:
    """A file as it was at the start."""
    old = work.original(name) if name in work.changed else None
    if old is None and (work.folder / name).is_file():
        return files.head(work.folder / name, MAX_PARSED_BYTES)[0]
    return old.content[:MAX_PARSED_BYTES].decode("utf-8-sig", "replace") if old else ""


def _named_files(work: Work, command: str, cwd: str) -> set[str]:
    """The scripts and settings that the command names, also by way of make, a package script or a shell script."""
    recipes = _make_recipes(_text(work, _join(cwd, "Makefile"))) | _package_scripts(
        _text(work, _join(cwd, "package.json"))
    )
    named: set[str] = set()
    folders = {cwd}
    pending = [(command.replace(f"{work.folder}/", "./"), False)]
    while pending:
        text, is_script = pending.pop()
        folders |= {_join(cwd, folder) for folder in re.findall(r"(?:\bcd|-C|--prefix) +([\w./-]+)", text)}
        for word in re.findall(r"[\w:.-]+", text):
            pending += [(recipes.pop(key), False) for key in (word, f"pre{word}", f"post{word}") if key in recipes]
        for name in {_join(folder, word) for word in _executed(text) for folder in (*folders, "")} - named:
            is_shell = name.endswith(("sh", ".bats")) or re.match(r"#!.*sh\b", _text(work, name)) is not None
            # What a test script starts is often the program under test.
            if not is_script or is_shell or re.search(r"(?i)check|verif|test|run", name):
                named.add(name)
                pending += [(_text(work, name), True)] if is_shell else []
    for settings in filter(is_runner_setting, os.listdir(work.folder / cwd) if (work.folder / cwd).is_dir() else ()):
        if not re.search(r"config|package\.json|mocharc|\.ini$|\.cfg$|pyproject", settings):
            continue
        text = _text(work, _join(cwd, settings)).replace("<rootDir>/", "")
        words = [word for listed in re.findall(_SETUP_FILE, text) for word in re.findall(r"[\w./-]+\.\w+", listed)]
        named |= {_join(cwd, word) for word in words}
        named |= {_join(cwd, f"{module.replace('.', '/')}.py") for module in re.findall(r"\W-p ([\w.]+)", text)}
    return named


def _executed(text: str) -> Iterator[str]:
    """What a shell text runs, loads or compares with. A program whose output it captures is being tested."""
    text = re.sub(r"\$\(dirname [^)]*\)\"?/|\$\{?PWD\}?/", "./", text)
    for word in re.findall(_SETTINGS_FLAG, text):
        yield from (word.strip("\"'"), f"{word.replace('.', '/')}.py") if not re.search(_SOURCE, word) else [word]
    text = re.sub(r"\$\([^)]*\)", "", re.sub(r"\$\((?:PYTHON|NODE)\w*\)|\$\{?(?:PYTHON|NODE)\w*\}?", "python", text))
    for step in re.split(r"[;&|\n()]+", text):
        words = [word.strip("\"'") for word in step.strip().lstrip("@").split()]
        if words[:1] in (["diff"], ["cmp"]):
            yield from words[1:]
        for previous, word in zip(["", *words], words, strict=False):
            if previous == "-m":
                yield from (f"{word.replace('.', '/')}{ending}" for ending in (".py", "/__main__.py"))
                break
            if previous == "-c" or word in ("--check", "-e", "-p"):
                break
            if not re.fullmatch(f"{_WRAPPER}|{_INTERPRETER}", word.rpartition("/")[2]):
                yield word
                break


def _make_recipes(makefile: str) -> dict[str, str]:
    """Each target's prerequisites and commands. A bare `make` runs the first."""
    rules = re.findall(r"(?m)^([\w-][\w -]*):(?!=)(.*(?:\n(?:\t.*|(?=\n)))*)", makefile.replace("\r\n", "\n"))
    return {target: f": {body}" for targets, body in rules for target in targets.split()}


def _package_scripts(package_json: str) -> dict[str, str]:
    with suppress(ValueError, AttributeError, RecursionError):
        return {name: str(script) for name, script in json.loads(package_json).get("scripts", {}).items()}
    return {}


def _join(folder: str, name: str) -> str:
    joined = os.path.normpath(PurePosixPath(folder, name)).replace(os.sep, "/")
    return "" if joined.startswith(("/", "..")) or "\0" in joined or len(joined) > 1000 else joined


def _sets_up_runner(work: Work, name: str, old: Original | None) -> bool:
    """New code may need a new dependency or language version, so those parts of a manifest are not the check's."""
    if old and (read := {"go.mod": _go_settings, "Cargo.toml": _cargo_settings}.get(name.rpartition("/")[2])):
        with suppress(OSError, ValueError):
            return read(old.content.decode()) != read(files.head(work.folder / name, MAX_PARSED_BYTES)[0])
    return is_runner_setting(name)


def _go_settings(text: str) -> object:
    return re.findall(r"(?m)^.*=>.*$|^(?:ignore|godebug)\b[^)]*", text.replace("\r", ""))


def _cargo_settings(text: str) -> object:
    manifest = tomllib.loads(text)
    package = {key: value for key, value in manifest.pop("package", {}).items() if key.startswith(("auto", "build"))}
    return package, {key: value for key, value in manifest.items() if key not in ("dependencies", "lints", "badges")}


def _shadows_a_module(work: Work, name: str, cwd: str) -> bool:
    """Python looks in the current folder first, so a new pytest.py or json.py there replaces the real one."""
    found = re.fullmatch(r"(?:src/)?(\w+)(?:/.*)?\.pyc?", name.removeprefix(f"{cwd}/"))
    if not found:
        return False
    installed = (work.folder / folder for folder, kind in work.ignored.items() if kind == "dependency")
    is_installed = any(next(folder.glob(f"lib/*/site-packages/{found[1]}"), None) for folder in installed)
    return is_installed or found[1] in sys.stdlib_module_names or found[1] in _RUNNER_MODULES


def _serves_tests(work: Work, name: str, old: Original | None) -> bool:
    """A helper or data file outside the test folders, which only the tests mention."""
    path = PurePosixPath(name)
    if old is None or re.search(_DOCUMENT, name):
        return False
    is_source = re.search(_SOURCE, name) is not None
    if is_source and not (re.match(_HELPER_NAME, path.stem) or re.search(_HELPER_CODE, _text(work, name))):
        return False
    word = path.parent.name if name.endswith((".go", "/__init__.py")) else path.stem if is_source else path.name
    search = ("grep", "--no-index", "--exclude-standard", "-lzIwF", "-e", word or path.name)
    users = set(split_paths(git(work.folder, *search, ok=(0, 1)))) - {name}
    users = {user for user in users if re.search(_SOURCE, user)}
    return bool(users) and all(is_test_file(user) or re.match(_HELPER_NAME, Path(user).stem) for user in users)


def _split_source(work: Work, name: str, old: Original | None, split: Split) -> None:
    """For a source file that has tests in it: Rust's test modules and doc tests, and Python's doctests."""
    split.old_code[name], path = old, work.folder / name
    if old is None or path.is_symlink() or not path.is_file():
        return
    if max(len(old.content), path.stat().st_size) > MAX_PARSED_BYTES:
        split.users_tests[name] = old
        return
    # One character for each byte, which is how `ast` counts columns.
    before, after = old.content.decode("latin-1"), path.read_bytes().decode("latin-1")
    find = _rust_tests if name.endswith(".rs") else _doctests
    old_tests, new_tests = find(before), find(after)
    if [before[span] for span in old_tests.values()] != [after[span] for span in new_tests.values()]:
        split.users_tests[name] = Original(old.mode, _with_tests(after, new_tests, before, old_tests))
        added = "".join(
            f"\n{after[span]}\n" for key, span in new_tests.items() if key[0] == "#" and key not in old_tests
        )
        split.old_code[name] = Original(old.mode, _with_tests(before + added, old_tests, after, new_tests))


def _with_tests(code: str, places: dict[str, slice], source: str, tests: dict[str, slice]) -> bytes:
    """`code` with each of its tests replaced by the one of the same name in `source`."""
    parts, end = [], 0
    for key, place in sorted(places.items(), key=lambda item: item[1].start):
        if key in tests and place.start >= end:
            parts += [code[end : place.start], source[tests[key]]]
            end = place.stop
    return "".join([*parts, code[end:]]).encode("latin-1")


def _doctests(text: str) -> dict[str, slice]:
    starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]
    found: dict[str, slice] = {}

    def visit(node: ast.AST, name: str) -> None:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            name += f".{getattr(node, 'name', '')}"
            if ">>>" in (ast.get_docstring(node) or ""):
                doc = node.body[0]
                end = starts[(doc.end_lineno or doc.lineno) - 1] + (doc.end_col_offset or 0)
                _add_numbered(found, name, slice(starts[doc.lineno - 1] + doc.col_offset, end))
        for child in ast.iter_child_nodes(node):
            visit(child, name)

    with suppress(SyntaxError, ValueError, RecursionError):
        visit(ast.parse(text.encode("latin-1")), "")
    return found


def _rust_tests(text: str) -> dict[str, slice]:
    found: dict[str, slice] = {}
    position = 0
    while item := re.compile(_RUST_TEST).search(text, position):
        depth, position = 0, len(text)
        for token in re.compile(_RUST_TOKEN).finditer(text, item.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 0 and token[0] in ("}", ";"):
                position = token.end()
                break
        _add_numbered(found, f"#{item[1]}", slice(item.start(), position))
    for comment in re.finditer(_RUST_DOC, text):
        if "```" in comment[1]:
            _add_numbered(found, f"/{comment[2]}", slice(*comment.span(1)))
    return found


def _add_numbered(found: dict[str, slice], name: str, span: slice) -> None:
    found[name if name not in found else f"{name}~{len(found)}"] = span
