"""Reading the results of `go test -v`, `go test -json` and `cargo test` from what they print."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from tfx_plugin.checks.cases import DETAIL_LENGTH, Case, Outcome, Unreadable
from tfx_plugin.state import files, system

MAX_MANIFEST = 1_000_000
OUTCOMES: dict[str, Outcome] = {
    "pass": "passed",
    "ok": "passed",
    "fail": "failed",
    "failed": "failed",
    "skip": "skipped",
    "ignored": "skipped",
}

# Not anchored: what a test prints with no line break comes first on the line.
_GO_TURN = re.compile(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)$")
_GO_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)(?:\t| \[(?:build|setup) failed\])")
_GO_NO_TESTS = re.compile(r"\? {3}\t(\S+)\t\[no test files\]")

_CARGO_TARGET = re.compile(r" +Running (?:(unittests )?(.+\.rs) \()?(.+)")
_CARGO_BINARY = re.compile(r"[/\\](\w+)-[0-9a-f]{16}\b")
_CARGO_START = re.compile(r"running \d+ tests?")
_CARGO_TEST = re.compile(r"test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)")
_CARGO_OUTCOME = re.compile(r"(ok|FAILED|ignored)(?:$|, | <| \()")
_CARGO_OUTPUT = re.compile(r"---- (.+) stdout ----")
_CARGO_END = re.compile(r"test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored;")
_CARGO_DOC = re.compile(r"(.+?) - (.*)\(line (\d{1,9})\)")
_CARGO_UNBUILT = re.compile(r'error: could not compile `([\w-]+)`(?: \((lib|bin|test|example)(?: "([^"]+)")?)?')


class _Texts(defaultdict[str, str]):
    """The start of what was printed under each name."""

    def __init__(self) -> None:
        super().__init__(str)

    def add(self, name: str, line: str) -> None:
        if len(self[name]) < DETAIL_LENGTH:
            self[name] += line[:DETAIL_LENGTH] + "\n"


class _GoPackage:
    def __init__(self) -> None:
        self.running: dict[str, None] = {}
        self.results: dict[str, Outcome] = {}
        self.output = _Texts()

    def finish(self, name: str, outcome: Outcome) -> None:
        # A result that no RUN line announced was printed by a test, or by a run without -v.
        if name in self.running:
            del self.running[name]
            # With -count, a test runs several times. One failure fails it.
            self.results[name] = "failed" if self.results.get(name) == "failed" else outcome

    def cases(self, package: str, *, failed: bool, build_output: str) -> list[Case]:
        if failed:  # By a crash or a timeout.
            self.results |= dict.fromkeys(self.running, "failed")
        cases = [Case(f"{package}::{name}", outcome, self.output[name]) for name, outcome in self.results.items()]
        if failed and "failed" not in self.results.values():
            cases.append(Case(package, "failed", build_output or self.output[""]))
        return cases


def go_cases(lines: Iterable[str]) -> list[Case] | None:
    """None if the log shows no package, or was written without -v and so names no test that passed."""
    cases: list[Case] = []
    # In plain output a package is named only after its tests, so until then it is "".
    packages = defaultdict[str, _GoPackage](_GoPackage)
    builds, building, current = _Texts(), "", ""
    found = verbose = terse = False
    for line in lines:
        ended = None
        if event := _go_event(line):
            action, name, test, output = event
            if action == "build-output":
                builds.add(name, output)
            elif action == "output":
                packages[name].output.add(test, output)
            elif action == "run":
                packages[name].running[test], verbose = None, True
            elif action in OUTCOMES and test:
                packages[name].finish(test, OUTCOMES[action])
            elif action in OUTCOMES:
                ended = name, name, action == "fail"
                cases += [Case(name, "empty")] if action == "skip" else []
        elif empty := _GO_NO_TESTS.fullmatch(line):
            cases.append(Case(empty[1], "empty"))
        elif turn := _GO_TURN.search(line[-DETAIL_LENGTH:]):
            current, building = turn[2], ""
            if turn[1] == "RUN":
                packages[""].running[current], verbose = None, True
        elif result := _GO_RESULT.search(line[-DETAIL_LENGTH:]):
            terse = terse or result[2] not in packages[""].running
            packages[""].finish(result[2], OUTCOMES[result[1].lower()])
            current = result[2]
        elif summary := _GO_PACKAGE.match(line):
            ended = "", summary[2], summary[1] == "FAIL"
        elif line.startswith("# ") and not packages[""].running:
            building = line[2:].strip("[]").partition(" ")[0].removesuffix("_test")
        elif line not in ("PASS", "FAIL"):
            packages[""].output.add(current, line)
            if building:
                builds.add(building, line)
        if ended:
            key, name, failed = ended
            cases += packages.pop(key, _GoPackage()).cases(name, failed=failed, build_output=builds[name])
            found, current, building = True, "", ""
    if any(package.running or package.results for package in packages.values()):
        raise Unreadable("the output of go test was cut short")
    return cases if found and (verbose or not terse) else None


def _go_event(line: str) -> tuple[str, str, str, str] | None:
    if not line.startswith(('{"Time":', '{"Action":', '{"ImportPath":')):
        return None
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    action, package, built, test, output = (
        str(files.field(event, key) or "") for key in ("Action", "Package", "ImportPath", "Test", "Output")
    )
    package = package or built.partition(" ")[0].removesuffix("_test")
    return (action, package, test, output.rstrip("\n")) if action and package else None


class _RustBinary:
    def __init__(self) -> None:
        self.results: dict[str, Outcome] = {}
        self.output = _Texts()
        self.waiting = self.printing = ""

    def read(self, line: str) -> None:
        if heading := _CARGO_OUTPUT.fullmatch(line):
            self.printing = heading[1]
        elif self.printing:
            if line == "failures:":
                self.printing = " "  # What follows is only a list of names.
            self.output.add(self.printing, line)
        else:
            if test := _CARGO_TEST.fullmatch(line):
                self.waiting, line = test[1], test[2]
            # With --nocapture, what a test prints comes between its name and its result.
            if self.waiting and (outcome := _CARGO_OUTCOME.match(line)):
                self.results[self.waiting], self.waiting = OUTCOMES[outcome[1].lower()], ""

    def cases(self, target: str, totals: list[int]) -> list[Case]:
        counts = Counter(self.results.values())
        if [counts["passed"], counts["failed"], counts["skipped"]] != totals:
            raise Unreadable("the output of cargo test is malformed: its tests do not add up to its totals")
        numbered = []
        for name, outcome in self.results.items():
            file, test, line = target, name, 0
            if doc := _CARGO_DOC.fullmatch(name[:DETAIL_LENGTH]):
                file, test, line = doc[1].replace("\\", "/"), f"{doc[2]}(doc)", int(doc[3])
            numbered.append((line, Case(f"{file}::{test}" if file else test, outcome, self.output[name], file)))
        # Examples of one item differ only in their lines, and finish in any order.
        return [case for _, case in sorted(numbered)] or ([Case(target, "empty")] if target else [])


def cargo_cases(lines: Iterable[str], tree: Path) -> list[Case] | None:
    cases: list[Case] = []
    unbuilt: dict[str, None] = {}
    errors, binary, target = _Texts(), None, ""
    found, workspace = False, _is_workspace(tree)
    for line in lines:
        if binary and (end := _CARGO_END.match(line)):
            # A test's own output may hold the end of another run.
            if binary.printing in ("", " "):
                cases += binary.cases(target, [int(number) for number in end.groups()])
                binary = None
        elif binary:
            if not binary.printing and _CARGO_START.fullmatch(line):
                break
            binary.read(line)
        elif _CARGO_START.fullmatch(line):
            binary, found = _RustBinary(), True
        elif running := _CARGO_TARGET.fullmatch(line[:DETAIL_LENGTH]):
            crate = named[1] if (named := _CARGO_BINARY.search(running[3])) else ""
            target = (running[2] or crate).replace("\\", "/")
            if workspace and running[1]:
                target = f"{crate}/{target}"
        elif line.lstrip().startswith("Doc-tests "):
            target = ""
        elif failure := _CARGO_UNBUILT.match(line):
            unbuilt[_usual_source(failure[1], failure[2], failure[3], workspace=workspace)] = None
        elif line.startswith("error") or errors[""]:
            errors.add("", line)
    if binary:
        raise Unreadable("the output of cargo test was cut short: a test program did not reach its end")
    cases += [Case(source, "failed", errors[""]) for source in sorted(unbuilt)]
    return cases if found or unbuilt else None


def _usual_source(package: str, kind: str | None, name: str | None, *, workspace: bool) -> str:
    """Cargo names a target that it cannot build, but not its file."""
    if kind == "test":
        return f"tests/{name}.rs"
    if kind == "example":
        source = f"examples/{name}.rs"
    elif kind == "bin":
        source = "src/main.rs" if name == package else f"src/bin/{name}.rs"
    else:
        source = "src/lib.rs"
    return f"{(name or package).replace('-', '_')}/{source}" if workspace else source


def _is_workspace(tree: Path) -> bool:
    """In one, every crate has a src/lib.rs, and Cargo calls them all that."""
    try:
        with open(os.open(tree / "Cargo.toml", system.OPEN_PLAIN_FILE), "rb") as file:
            return bool(re.search(rb"^members *=", file.read(MAX_MANIFEST) or b"", re.M))
    except OSError:
        return True
