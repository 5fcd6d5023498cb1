"""Deciding whether a commit's CI is green, from what GitHub reports of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tfx_plugin.state.files import field

_UNDECIDED = (None, "pending")
_NOT_FAILED = ("success", "skipped", "neutral")

CiResult = tuple[str, str | None]
"""A check's name, and its conclusion if it has one."""
Listed = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class CiStatus:
    state: Literal["green", "red", "pending", "none"]
    names: list[str]


def ci_state(results: Sequence[CiResult]) -> CiStatus:
    """Green needs a check that passed, since skipped ones prove nothing. An unknown conclusion counts as red."""
    if red := sorted(name for name, result in results if result not in (*_UNDECIDED, *_NOT_FAILED)):
        return CiStatus("red", red)
    if pending := sorted(name for name, result in results if result in _UNDECIDED):
        return CiStatus("pending", pending)
    green = sorted(name for name, result in results if result == "success")
    return CiStatus("green" if green else "none", green)


def latest_results(checks: Listed, suites: Listed, workflows: Listed) -> list[CiResult]:
    """Without what a later run has replaced. Each run of a workflow has a suite of its own, and GitHub keeps all."""
    replaced = {run["check_suite_id"] for run in workflows if any(_replaces(other, run) for other in workflows)}
    # Two workflows may each have a job called `test`, so names decide only where no workflow is known.
    known = {run["check_suite_id"] for run in workflows}
    unknown = [check for check in checks if _suite(check) not in known]
    repeated = [check for check in unknown if any(_repeats(other, check) for other in unknown)]
    counted = [check for check in checks if check not in repeated and _suite(check) not in replaced]
    replaced |= set(map(_suite, repeated)) - {None}
    # A job that needs another has no check run yet, so only its suite shows that more is to come.
    # Every installed app gets a suite, though, and most leave theirs queued and empty for ever.
    real = [suite for suite in suites if suite["latest_check_runs_count"] or _app(suite) == "github-actions"]
    unfinished = [suite for suite in real if suite["conclusion"] not in _NOT_FAILED and suite["id"] not in replaced]
    return [(c["name"], c["conclusion"]) for c in counted] + [(_app(s), s["conclusion"]) for s in unfinished]


def _replaces(other: Mapping[str, Any], run: Mapping[str, Any]) -> bool:
    """A push and a pull request test different commits, so one's run replaces the other's only if that was cut off."""
    if other["workflow_id"] != run["workflow_id"] or other["conclusion"] == "skipped":
        return False
    if other["event"] == run["event"]:
        # A run that is started again keeps its id.
        return bool((other["run_started_at"], other["id"]) > (run["run_started_at"], run["id"]))
    return bool(run["conclusion"] == "cancelled" != other["conclusion"])


def _repeats(other: Mapping[str, Any], check: Mapping[str, Any]) -> bool:
    is_same_check = (other["name"], _app(other)) == (check["name"], _app(check))
    was_cut_off = check["conclusion"] in ("cancelled", "stale")
    return is_same_check and was_cut_off and other["conclusion"] != "skipped" and other["id"] > check["id"]


def _suite(check: Mapping[str, Any]) -> object:
    return field(check, "check_suite", "id")


def _app(listed: Mapping[str, Any]) -> str:
    return str(field(listed, "app", "slug"))
