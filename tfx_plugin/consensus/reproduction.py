"""Whether a failing test shows the bug that a finding claims, or only that the test is broken."""

import re
from pathlib import PurePosixPath

from tfx_plugin.consensus.findings import Finding

_ASSERTION = r"""(?mx)
      ^ (?:E\ +)? [\w.]* Assertion\w*Error \b | ^ E\ + (?:assert\ |Failed:) | :\ AssertionError $  # Python, Node, JUnit
    | ^ (?:Error:\ )? expect [(.]                                                                  # Jest
    | ^ assertion\ .*failed | ^ note:\ test\ did\ not\ panic | panicked\ at\ (?:\S*/)? tests/      # Rust
"""
_GO_ASSERTION = r"(?m)^[ \t]*[\w.-]+_test\.go:\d+: "
_PANIC = r"(?m)^panic: |\bpanicked at "
_ERROR = r"(?m)^(?:E +)?(?:\w+\.)*([A-Z]\w*)(?: \[\w+\])?(?::|$)"
_NOT_LOADED = r"ImportError|ModuleNotFoundError|Cannot find (?:module|package)|Failed to (?:load|resolve)"
_LIBRARY_FRAME = r"(?m)^.*(?:node_modules/|(?:site|dist)-packages/|/lib/python\d|\bnode:|/rustc/|/pkg/mod/).*$"
_NOT_A_TEST = r"Failed to import test module|fixture '\w+' not found"


def why_not_shown(finding: Finding, test: str, detail: str) -> str | None:
    """None if `test`, which failed with `detail`, did so by an assertion or with the error that the finding claims."""
    # A runner reports a file that it cannot load, or a class that it cannot set up, under the name of that.
    if not ("::" in test or re.search(r"\.test\w*$", test)) or re.search(_NOT_A_TEST, detail):
        return f"{test} cannot be loaded"
    if _is_claimed_error(finding, detail):
        return None
    if re.search(_NOT_LOADED, detail):
        return f"{test} fails to import something"
    if re.search(_ASSERTION, detail) or (re.search(_GO_ASSERTION, detail) and not re.search(_PANIC, detail)):
        return None
    return f"{test} fails neither by an assertion nor with an error that the finding names"


def _is_claimed_error(finding: Finding, detail: str) -> bool:
    """The error has to come through the finding's file, or it could be the test's own mistake."""
    stem = re.escape(PurePosixPath(finding.file or "").stem)
    # Libraries have an index.js or an __init__.py too.
    own = re.sub(_LIBRARY_FRAME, "", detail)
    if not (stem and re.search(rf"""(?<![\w.-]){stem}\.\w+(?::\d|", line \d)""", own)):
        return False
    claimed = " ".join([finding.title, finding.body, *(f"{said.title} {said.body}" for said in finding.sources)])
    if re.search(_PANIC, detail):
        return "panic" in claimed.lower()
    # A plain "Error" or "Traceback" is a word of too many findings.
    raised = (name for name in re.findall(_ERROR, detail) if re.search("[a-z][A-Z]", name) or name[:2].isupper())
    return any(re.search(rf"\b{name}\b", claimed) for name in raised)
