"""What every reader of test results gives to reports.py."""

from typing import Literal, NamedTuple

DETAIL_LENGTH = 2000

Outcome = Literal["passed", "failed", "skipped"]


class Case(NamedTuple):
    id: str
    outcome: Outcome | Literal["empty", "disabled"]
    """Two stand for no test. `empty`: a package that was built and has none. `disabled`: a check that cannot fail."""
    detail: str = ""
    file: str = ""


class Unreadable(Exception):
    """A report was begun and cannot be read. The message says why."""
