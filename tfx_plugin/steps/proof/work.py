"""The work to be judged: a folder as it is now, what it was at the start, and which changed files define the check.

Counting a file as part of the check costs another run, and at worst a review. Missing one could verify bad work. So
where a file may be either, it counts.
"""

import hashlib
import json
import math
import os
import re
import stat
import sys
import tomllib
from abc import ABC, abstractmethod
from collections import defaultdict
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
    | (^|/) vendor/ (.*/)? ( testify | gotest\.tools | gomega | ginkgo | go-cmp ) /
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
_SETUP_FILE = r"""(?ix) (?:setup|teardown|environment|plugins|require|transform) \w{0,40}
    (?: ["']?\ ?[:=]\s{0,9} \[ ([^\]]{0,2000}) | \W{1,6} [\[\s"'] ([^\]\n]*) )
"""
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_FIRST_RULE = "rule:first"
_BARE_MAKE = r"(?:\bmake|\$\(MAKE\))(?: +(?:-[Cf] +\S+|-\S+|\w+=\S*)){0,20}+ *(?:$|[;&|)>])"
_REMEMBERED_FOLDERS = 4
_RUNNER_MODULES = {"pytest", "_pytest", "pluggy", "coverage", "tox", "nox", "mypy", "ruff"}
_SOURCE = r"\.(pyi?|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|c|cc|cpp|h|hpp|php|sh|exs?|swift|vue|svelte)$"
_DOCUMENT = r"(?i)\.(md|rst|adoc)$|(^|/)(readme|change|history|news|licen[sc]e|authors|manifest|docs?/)"
_HELPER_NAME = r"(?i)(helpers?|support|harness|check\w*|verif\w+|assert\w*)$"
_HELPER_CODE = r"""(?mx)
      ^[ \t]* (import|from) \s+ (pytest|unittest) \b | "testing" | ['"] (chai|vitest|@jest/globals|node:test) ['"]
    | \b (def|function|func) \s+ (?i: assert | expect ) \w* \s* \(
"""


class Original(NamedTuple):
    mode: int
    content: bytes


class IgnoredFile(NamedTuple):
    name: str
    kind: IgnoredKind
    written: float


def _written(status: os.stat_result) -> float:
    # uv and pnpm link one file into many projects, and each new link changes its ctime.
    return status.st_mtime if status.st_nlink > 1 else status.st_ctime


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
    def changed_set(self) -> frozenset[str]:
        return frozenset(self.changed)

    @cached_property
    def ignored(self) -> dict[str, IgnoredKind]:
        """A folder's name ends in a slash, and what is in it is not listed."""
        return {name: self._kind_of(name) for name in ignored_paths(self.folder, *self.git_options)}

    @cached_property
    def ignored_files(self) -> list[IgnoredFile]:
        return [file for file in self._ignored_entries if file.kind != "cache"]

    @cached_property
    def _ignored_entries(self) -> list[IgnoredFile]:
        """With each __pycache__ in an ignored folder as one entry."""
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

    def is_as_found(self, file: IgnoredFile) -> bool:
        """Whether it has been neither written nor removed since `ignored_files` was read."""
        with suppress(OSError):
            return _written(os.lstat(self.folder / file.name)) <= file.written
        return False

    def remove_bytecode(self, since: float) -> None:
        """Python trusts a .pyc by its source's size and second, so a stale or planted one would hide the source."""
        stems = {Path(name).stem for name in self.changed if name.endswith(".py")}
        folders = {name: stems for name in self.ignored if name.endswith("__pycache__/")}
        if math.isfinite(since):
            folders |= {entry.name: set() for entry in self._ignored_entries if entry.kind == "cache"}
        for folder, stale in folders.items():
            with suppress(OSError), os.scandir(self.folder / folder) as entries:
                for file in (entry for entry in entries if entry.name.endswith(".pyc")):
                    if file.name.partition(".")[0] in stale or file.stat(follow_symlinks=False).st_ctime > since:
                        os.unlink(file)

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
                    yield IgnoredFile(name, kind, _written(status))
                    continue
                for child in os.listdir(f"{self.folder}/{name}"):
                    is_hidden = kind == "dependency" and child[0] == "." and child not in _HIDDEN_DEPENDENCIES
                    if child == "__pycache__" and not os.path.islink(f"{self.folder}/{name}/{child}"):
                        yield IgnoredFile(f"{name}/{child}", "cache", 0)
                    elif not is_hidden:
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

    def keep_as(self, name: str) -> str:
        """The snapshot of how it is now, which would otherwise go with the next `Work`."""
        self._snapshots.keep(name, self._now)
        return self._now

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
        if name in self._modes:
            return Original(self._modes[name], self._git("cat-file", "--filters", f"{self.start}:{name}"))
        if not (self._untracked and name in self._given):
            return None
        path = self._untracked / name
        return Original(
            path.lstat().st_mode, os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
        )

    @cached_property
    def _modes(self) -> dict[str, int]:
        entries = (entry.partition("\t") for entry in split_paths(self._git("ls-tree", "-rz", self.start)))
        return {name: int(about.split()[0], 8) for about, _, name in entries if " blob " in about}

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
        return names and names - self._modes.keys()

    def _git(self, *args: str) -> bytes:
        return git(self.folder, *self.git_options, *args)


def is_test_file(name: str) -> bool:
    return re.search(_TEST_FILE, name) is not None and not name.startswith("openspec/")


def is_source(name: str) -> bool:
    return re.search(_SOURCE, name) is not None


def is_runner_setting(name: str) -> bool:
    return re.search(_RUNNER_SETTINGS, name) is not None and not name.startswith("openspec/")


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
    named, runs_doctests = _named_files(work, command, cwd)
    originals = {name: work.original(name) for name in work.changed}
    named |= {name for name, old in originals.items() if is_test_file(name) or _sets_up_runner(work, name, old)}
    named |= _serving_tests(work, {name: old for name, old in originals.items() if old and name not in named})
    split = Split({}, {})
    for name, old in originals.items():
        if name in named or (old is None and _shadows_a_module(work, name, cwd)):
            split.users_tests[name] = old
        elif name.endswith(".rs") or (name.endswith(".py") and (name in tested_files or runs_doctests)):
            _split_source(work, name, old, split)
        else:
            (split.users_tests if name in tested_files else split.old_code)[name] = old
    return split


def text_at_start(work: Work, name: str) -> str:
    old = work.original(name) if name in work.changed_set else None
    if name not in work.changed_set and os.path.isfile(work.folder / name):
        with suppress(OSError):
            return files.head(work.folder / name, MAX_PARSED_BYTES)[0]
    return old.content[:MAX_PARSED_BYTES].decode("utf-8-sig", "replace") if old else ""


def _named_files(work: Work, command: str, cwd: str) -> tuple[set[str], bool]:
    """The scripts and settings that the command names, also by way of make, a package script or a shell script.

    With whether any of them mentions doctests.
    """
    recipes = {cwd: _recipes(work, cwd)}
    named: set[str] = set()
    runs_doctests = False
    pending = [(command.replace(f"{work.folder}/", "./"), False, [cwd])]
    while pending:
        text, is_script, folders = pending.pop()
        runs_doctests = runs_doctests or "doctest" in text
        for line in re.sub(r"\\\r?\n", " ", text).splitlines():
            for folder in re.findall(r"(?:\bcd|-C|--prefix) +([\w./-]+)", line):
                entered = [_join(folders[0], folder), _join(cwd, folder)]
                folders = list(dict.fromkeys([*entered, *folders]))[:_REMEMBERED_FOLDERS]
            for folder in dict.fromkeys([*folders, cwd]):
                known = recipes[folder] = recipes[folder] if folder in recipes else _recipes(work, folder)
                keys = [f"{when}{word}" for word in re.findall(r"[\w:./-]+", line) for when in ("", "pre", "post")]
                keys += [_FIRST_RULE] if re.search(_BARE_MAKE, line) else []
                pending += [(body, False, [folder]) for key in keys for body in known.pop(key, ())]
            for name in {_join(folder, word) for word in _executed(line) for folder in (*folders, cwd, "")} - named:
                is_shell = name.endswith(("sh", ".bats")) or re.match(r"#!.*sh\b", text_at_start(work, name))
                # What a test script starts is often the program under test.
                if not is_script or is_shell or re.search(r"(?i)check|verif|test|run", name):
                    named.add(name)
                    pending += [(text_at_start(work, name), True, folders)] if is_shell else []
    return named | _named_in_settings(work, cwd), runs_doctests


def _named_in_settings(work: Work, cwd: str) -> set[str]:
    named: set[str] = set()
    for settings in filter(is_runner_setting, os.listdir(work.folder / cwd) if (work.folder / cwd).is_dir() else ()):
        if not re.search(r"config|package\.json|mocharc|\.ini$|\.cfg$|pyproject", settings):
            continue
        text = text_at_start(work, _join(cwd, settings)).replace("<rootDir>/", "")
        words = [word for listed in re.findall(_SETUP_FILE, text) for word in re.findall(r"[\w./-]+", "".join(listed))]
        named |= {_join(cwd, word) for word in words if "." in word}
        named |= {_join(cwd, f"{module.replace('.', '/')}.py") for module in re.findall(r"\W-p ([\w.]+)", text)}
    return named


def _executed(line: str) -> Iterator[str]:
    """What a line of shell runs, loads or compares with. A program whose output it captures is being tested."""
    line = re.sub(r"\$\(dirname [^()]*\)\"?/|\$\{?PWD\}?/", "./", line)
    for word in re.findall(_SETTINGS_FLAG, line):
        yield from (word.strip("\"'"), f"{word.replace('.', '/')}.py") if not is_source(word) else [word]
    line = re.sub(r"\$\([^()]*\)", "", re.sub(r"\$\((?:PYTHON|NODE)\w*\)|\$\{?(?:PYTHON|NODE)\w*\}?", "python", line))
    for step in re.split(r"[;&|()]+", line):
        words = [word.strip("\"'") for word in step.strip().lstrip("@-+").split()]
        if words[:1] in (["diff"], ["cmp"]):
            yield from words[1:]
        if "doctest" in words:
            yield from (word for word in words if not is_source(word))
        for previous, word in zip(["", *words], words, strict=False):
            if previous == "-m":
                yield from (f"{word.replace('.', '/')}{ending}" for ending in (".py", "/__main__.py"))
                break
            if previous == "-c" or word in ("--check", "-e", "-p"):
                break
            if not re.fullmatch(f"{_WRAPPER}|{_INTERPRETER}", word.rpartition("/")[2]):
                yield word
                break


def _recipes(work: Work, folder: str) -> dict[str, list[str]]:
    """What each make target and package script in a folder runs."""
    recipes = _make_recipes(next(filter(None, (text_at_start(work, _join(folder, name)) for name in _MAKEFILES)), ""))
    with suppress(ValueError, AttributeError, RecursionError):
        for name, script in json.loads(text_at_start(work, _join(folder, "package.json"))).get("scripts", {}).items():
            recipes[name].append(str(script))
    return recipes


def _make_recipes(makefile: str) -> defaultdict[str, list[str]]:
    """A rule is kept once under its number, however many targets it has. A bare `make` runs the first."""
    makefile = makefile.replace("\r\n", "\n").replace("\\\n", " ")
    values = dict(re.findall(r"(?m)^(\w+) *[:?]?= *(.{0,200})$", makefile))
    makefile = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], found[0]), makefile)
    recipes = defaultdict[str, list[str]](list)
    rules = re.findall(r"(?m)^([\w-][\w ./-]*):(?!:?=)(.*(?:\n(?:[\t#].*|(?=\n)))*)", makefile)
    for number, (targets, body) in enumerate(rules):
        recipes[f"rule:{number}"].append(f": {body}")
        for target in targets.split():
            recipes[target].append(f": rule:{number}")
    if rules:
        recipes[_FIRST_RULE].append(": rule:0")
    return recipes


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


def _serving_tests(work: Work, originals: dict[str, Original]) -> set[str]:
    """The helpers and data files outside the test folders, which only the tests mention."""
    words = {}
    for name, old in originals.items():
        path, text = PurePosixPath(name), old.content[:MAX_PARSED_BYTES].decode(errors="replace")
        if not is_source(name):
            words[name] = path.name
        elif re.match(_HELPER_NAME, path.stem) or re.search(_HELPER_CODE, text):
            words[name] = (path.parent.name if name.endswith((".go", "/__init__.py")) else path.stem) or path.name
    words = {name: word for name, word in words.items() if not re.search(_DOCUMENT, name)}
    users = _sources_that_mention(work, set(words.values())) if words else {}
    programs = {
        word: {user for user in found if not (is_test_file(user) or re.match(_HELPER_NAME, Path(user).stem))}
        for word, found in users.items()
    }
    return {name for name, word in words.items() if not users[word] <= {name} and programs[word] <= {name}}


def _sources_that_mention(work: Work, words: set[str]) -> dict[str, set[str]]:
    """Each source is read once. `git grep` would try every word at every place."""
    users: dict[str, set[str]] = {word: set() for word in words}
    by_parts = defaultdict[tuple[str, ...], list[str]](list)
    for word in words:
        by_parts[tuple(re.findall(r"\w+", word))].append(word)
    lengths = set(map(len, by_parts)) - {0}
    listing = git(work.folder, "grep", "--no-index", "--exclude-standard", "-lzI", "-e", "", ok=(0, 1))
    for name in filter(is_source, split_paths(listing)):
        text = files.head(work.folder / name, MAX_PARSED_BYTES)[0]
        parts = re.findall(r"\w+", text)
        for length in lengths:
            for found in by_parts.keys() & zip(*(parts[start:] for start in range(length)), strict=False):
                for word in by_parts[found]:
                    users[word].add(name)
    return users


def _split_source(work: Work, name: str, old: Original | None, split: Split) -> None:
    """For a source file that has tests in it: Rust's test modules and doc tests, and Python's doctests."""
    split.old_code[name], path = old, work.folder / name
    if old is None or path.is_symlink() or not path.is_file():
        return
    if max(len(old.content), path.stat().st_size) > MAX_PARSED_BYTES:
        split.users_tests[name] = old
        return
    from tfx_plugin.steps.proof.inline_tests import swap_tests

    if swapped := swap_tests(name, old.content, path.read_bytes()):
        split.users_tests[name], split.old_code[name] = (Original(old.mode, content) for content in swapped)
