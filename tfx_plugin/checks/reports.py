"""The result of each test that a check ran: switching reports on before it, and reading them after it.

The code in reporters/ is loaded into Python's and Node's runners. Each run of one creates a file in results/ when it
starts, and fills it when it ends: a line of JSON for each test, then END. Go and Cargo are read from the check's log.
All of it is written by the code under test, so nothing here trusts it.
"""

import contextlib
import io
import itertools
import json
import os
import re
import shlex
import shutil
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import BinaryIO, Literal

from tfx_plugin.checks.cases import DETAIL_LENGTH, Case, Unreadable
from tfx_plugin.state import system

REPORTERS = Path(__file__).with_name("reporters")
MAX_BYTES = 50_000_000
MAX_FILES = 20_000
MAX_DETAILS = 50
MAX_LINE = 65_536
MAX_PATH = 4096
MAX_NAME = 100
END = b'"end"\n'
# A file's time comes from a clock that is up to one tick behind.
CLOCK_TICK = 0.01

_QUOTED = r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*+\""""
_FILTER = r"(?<![|>])\|(?!\|)&?+\s*+(?!(?:tee|cat)(?:\s|$|[;&|)]))"
_COMMAND_END = r"&&|\|\||[;\n]"
_SETS_VARIABLES = r"[({]?(?:\w+=.*|env|export|g?make|cross-env)"
_IN_LOG = rb'(?m)^(?:=== RUN |running \d+ tests?\r?$|\{"(?:Time":"[^"\n]*","Action|Action)":)'
_COLOUR = r"\x1b(?:\[[0-9;]*m|\(B)"


@dataclass(frozen=True)
class Report:
    tests: dict[str, Literal["passed", "failed", "skipped"]] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    problem: str | None = None
    empty: list[str] = field(default_factory=list)
    """The packages and targets that were built, and have no tests."""
    disabled: list[str] = field(default_factory=list)
    """The assertions and parts of the runner that let a deliberate failure pass."""


def prepare(command: str, env: Mapping[str, str], folder: Path) -> tuple[str, dict[str, str]]:
    """The command and environment with reporting switched on. The check must be able to write `folder`."""
    folder = folder.absolute()
    reporters = shutil.copytree(
        REPORTERS, folder / "reporters", ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    (folder / "results").mkdir()
    preload = "--require " + json.dumps(str(reporters / "preload.cjs"), ensure_ascii=False)
    changed = {
        "TFX_RESULTS": str(folder / "results"),
        "TFX_NODE_PRELOAD": preload,
        "NODE_OPTIONS": f"{preload} {env.get('NODE_OPTIONS', '')}".rstrip(),
    }
    if not re.search("junit-?xml", command + env.get("PYTEST_ADDOPTS", "")):
        # For a pytest that is started with another PYTHONPATH. A reporter that does load takes it out again.
        changed["TFX_PYTEST_OPTION"] = option = " " + shlex.quote(f"--junitxml={folder / 'pytest.xml'}")
        changed["PYTEST_ADDOPTS"] = env.get("PYTEST_ADDOPTS", "") + option
    if os.pathsep not in str(folder):
        if env.get("PYTHONPATH") or not re.search(r"\$\{PYTHONPATH:?[-=]", command):  # Ours would hide the default.
            changed["PYTHONPATH"] = os.pathsep.join(filter(None, [str(reporters), env.get("PYTHONPATH")]))
        if os.name == "posix":
            changed |= _wrap(["make", "node", *([] if _is_filtered(command) else ["go", "cargo"])], env, folder)
            command = _keep_on_pythonpath(command, reporters, was_set=bool(env.get("PYTHONPATH")))
    if os.name != "posix" and not _is_filtered(command):
        changed["GOFLAGS"] = f"{env.get('GOFLAGS', '')} -v".lstrip()
    return command, {**env, **changed}


def read(folder: Path, log: Path, tree: Path, *, command: str, junit: str | None, started: float) -> Report | None:
    """None if no known runner ran. `junit` is a glob under `tree`, and `started` is a time.time()."""
    from tfx_plugin.checks import junit as junit_xml

    reader = _Reader(tree)
    try:
        reader.read_results(folder / "results")
        if os.path.lexists(folder / "pytest.xml"):
            reader.add(junit_xml.pytest_cases(reader.content(folder / "pytest.xml"), tree))
        if not _is_filtered(command):
            reader.read_log(log, wrapped={name for name in ("go", "cargo") if os.path.lexists(folder / f"{name}.ran")})
        if junit:
            reader.read_junit(junit, started)
        return reader.report() if reader.found else None
    except Unreadable as error:
        return Report(problem=str(error))
    except (OSError, ValueError, RecursionError, NotImplementedError) as error:
        return Report(problem=f"the test report cannot be read ({type(error).__name__})")


def _wrap(programs: list[str], env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Put wrapper.sh ahead of each program that is installed.

    A variable would not do: package.json scripts replace NODE_OPTIONS, and Makefiles have a GOFLAGS of their own.
    """
    places = []
    for program in programs:
        if shutil.which(program, path=env.get("PATH", "")):
            wrapper = folder / "wrappers" / program / program
            wrapper.parent.mkdir(parents=True)
            settings = f"#!/bin/sh\nprogram={program}\nfolder={shlex.quote(str(folder))}\n"
            wrapper.write_bytes(os.fsencode(settings) + (REPORTERS / "wrapper.sh").read_bytes())
            wrapper.chmod(0o755)
            places.append(str(wrapper.parent))
    return {"PATH": os.pathsep.join([*places, env["PATH"]])} if places else {}


def _without_quoted(command: str) -> str:
    """The same length, with only the shell's own syntax left to see."""
    return re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), command)


def _is_filtered(command: str) -> bool:
    """Whether some output goes through a program such as tail, so that the log may lack a part of it."""
    syntax = _without_quoted(command)
    in_another_shell = re.search(r"\b(?:ba|z|da)?sh\s+(?:-\w+\s+(?:pipefail\s+)?){0,4}-\w*c\s", syntax)
    return bool(re.search(_FILTER, command if in_another_shell else syntax))


def _keep_on_pythonpath(command: str, reporters: Path, *, was_set: bool) -> str:
    """Add the reporters to each `PYTHONPATH=...` that the command itself sets."""
    syntax, pieces, done, end, assigning = _without_quoted(command), [], 0, 0, True
    for word in re.finditer(r"[^\s;&|()]+", syntax):
        gap, end = syntax[end : word.start()], word.end()
        assigning = assigning or bool(re.search(_COMMAND_END, gap)) or "(" in gap
        if not assigning:
            continue
        name, _, value = command[word.start() : end].partition("=")
        if name == "PYTHONPATH" and value.strip("'\""):
            # An unset variable in the list left an empty entry, which means the current folder.
            empty = not was_set and re.search(r"\$(PYTHONPATH|\{PYTHONPATH\}):|:\$(PYTHONPATH\b|\{PYTHONPATH\})", value)
            at = word.start() + len("PYTHONPATH=")
            pieces += [command[done:at], shlex.quote(str(reporters)), "::" if empty else ":"]
            done = at
        assigning = bool(re.fullmatch(_SETS_VARIABLES, word[0]))
    return "".join(pieces) + command[done:]


def _open_plain(path: Path) -> BinaryIO:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise Unreadable("the test report is not a plain file")
    return open(os.open(path, system.OPEN_PLAIN_FILE), "rb")


def _lines(log: BinaryIO) -> Iterator[str]:
    log.seek(0)
    colour = re.compile(_COLOUR)
    while line := log.readline(MAX_LINE):
        if log.tell() > MAX_BYTES:
            raise Unreadable(f"the tests' output is larger than {MAX_BYTES // 1_000_000} MB")
        yield colour.sub("", line.decode(errors="replace")).rstrip("\r\n")


def _shows_tests(log: BinaryIO) -> bool:
    while log.tell() < MAX_BYTES and (piece := log.read(MAX_LINE) + log.readline(MAX_LINE)):
        if re.search(_IN_LOG, piece):
            return True
    return False


class _Reader:
    def __init__(self, tree: Path) -> None:
        self.tree = Path(os.path.realpath(tree))
        self.found = False
        self.cases: list[Case] = []
        self.bytes_left = MAX_BYTES
        self.places: dict[str, tuple[str, str]] = {}

    def add(self, cases: list[Case] | None) -> None:
        if cases is not None:
            self.found = True
            self.cases += cases

    def content(self, path: Path) -> bytes:
        with _open_plain(path) as file:
            size = os.fstat(file.fileno()).st_size
            self.bytes_left -= size
            if self.bytes_left < 0:
                raise Unreadable(f"the test report is larger than {MAX_BYTES // 1_000_000} MB")
            return file.read(size)

    def read_results(self, results: Path) -> None:
        if not os.path.lexists(results):
            return
        if not stat.S_ISDIR(results.lstat().st_mode):
            raise Unreadable("the folder of test reports was replaced")
        with os.scandir(results) as entries:
            paths = self.at_most(Path(entry) for entry in entries)
        for path in paths:
            content = self.content(path)
            if not content.endswith(END):
                raise Unreadable("the test report was cut short: the runner did not reach its end")
            self.add([self.case(line) for line in io.BytesIO(content.removesuffix(END))])

    def case(self, line: bytes) -> Case:
        with contextlib.suppress(ValueError, RecursionError):
            match json.loads(line):
                case {
                    "file": str(path),
                    "name": str(name),
                    "outcome": "passed" | "failed" | "skipped" as outcome,
                    "detail": str(detail),
                    **others,
                } if len(path) <= MAX_PATH:
                    root, file = self.place(path)
                    name = name.replace(root, ".") if root else name
                    test = name if others.get("dotted") else "::".join(filter(None, [file or ".", name]))
                    return Case(test, outcome, detail, file)
                case {"disabled": str(name)}:
                    return Case(name[:MAX_NAME], "disabled")
        raise Unreadable("the test report is malformed")

    def place(self, path: str) -> tuple[str, str]:
        """Where the runner saw the tree, and the path within it. A sandbox may show the tree at another path."""
        if path not in self.places:
            whole = PurePath(path)
            if whole.is_relative_to(self.tree):
                root: PurePath | None = self.tree
            else:
                roots = itertools.islice(reversed(whole.parents), 64)
                root = next((root for root in roots if os.path.lexists(self.tree / whole.relative_to(root))), None)
            self.places[path] = (
                (str(root) if root.name else "", whole.relative_to(root).as_posix()) if root else ("", whole.name)
            )
        return self.places[path]

    def read_log(self, log: Path, wrapped: set[str]) -> None:
        from tfx_plugin.checks import runner_logs

        # With no word from a wrapper, Go's or Cargo's lines among another runner's are what one of its tests printed.
        if (self.found and not wrapped and os.name == "posix") or not os.path.lexists(log):
            return
        with _open_plain(log) as file:
            if wrapped or _shows_tests(file):
                if "go" in wrapped or not wrapped:
                    self.add(runner_logs.go_cases(_lines(file)))
                if "cargo" in wrapped or not wrapped:
                    self.add(runner_logs.cargo_cases(_lines(file), self.tree))

    def read_junit(self, pattern: str, started: float) -> None:
        from tfx_plugin.checks import junit as junit_xml

        known = None
        for path in self.at_most(self.tree.glob(pattern)):
            if os.path.realpath(path.parent) != str(path.parent):
                continue
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode) or status.st_mtime < started - CLOCK_TICK:
                continue
            known = junit_xml.short_names(self.cases) if known is None else known
            self.add(junit_xml.new_cases(self.content(path), self.tree, known))

    @staticmethod
    def at_most(paths: Iterator[Path]) -> list[Path]:
        found = sorted(itertools.islice(paths, MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise Unreadable(f"there are more than {MAX_FILES} test reports")
        return found

    def report(self) -> Report:
        report, seen = Report(), Counter[str]()
        for case in self.cases:
            # JSON can spell half of a surrogate pair, which nothing could store or print.
            test = name = case.id.encode(errors="replace").decode()
            if case.outcome == "empty" or case.outcome == "disabled":
                (report.empty if case.outcome == "empty" else report.disabled).append(test)
                continue
            while test in report.tests:
                seen[name] += 1
                test = f"{name} #{seen[name] + 1}"
            report.tests[test] = case.outcome
            if case.outcome == "failed" and len(report.details) < MAX_DETAILS:
                detail = re.sub(_COLOUR, "", case.detail).strip().encode(errors="replace").decode()
                if len(detail) > DETAIL_LENGTH:  # JavaScript puts the message first, and Python last.
                    detail = f"{detail[: DETAIL_LENGTH // 2 - 3]}\n…\n{detail[-DETAIL_LENGTH // 2 :]}"
                report.details[test] = detail
        for file in sorted({case.file for case in self.cases}):
            path = self.tree / file
            if os.path.isfile(path) and os.path.realpath(path) == str(path) and path.is_relative_to(self.tree):
                report.files.append(path.relative_to(self.tree).as_posix())
        return report
