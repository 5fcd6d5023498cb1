"""What every reader of test results gives to reports.py."""

from typing import Literal, NamedTuple

DETAIL_LENGTH = 2000

Outcome = Literal["passed", "failed", "skipped"]


class Case(NamedTuple):
    id: str
    outcome: Outcome
    detail: str = ""
    file: str = ""


class Unreadable(Exception):
    """A report was begun and cannot be read. The message says why."""
