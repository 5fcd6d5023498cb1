"""Checking the installation. Every finding that is not ok names its fix."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.install import (
    changes,
    findings,
    lane_checks,
    mcp,
    plugin_checks,
    programs,
    setup,
)
from tfx_plugin.install.findings import Finding
from tfx_plugin.runs import lookup
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.receipt import Receipt
from tfx_plugin.runs.store import Store
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import TfxError

Probe = Callable[[str], Receipt]
"""Runs a tiny prompt on the lane of that name."""


@dataclass(frozen=True)
class Report:
    healthy: bool
    findings: list[Finding]
    fixed: list[str]


def examine(root: Path, *, fix: bool, probe: Probe | None) -> Report:
    try:
        available = AvailableLanes(settings.load(root))
    except TfxError as error:
        return Report(False, [findings.from_error("settings", error)], [])
    checks: dict[str, Iterable[Finding]] = {
        "settings": (
            Finding("settings", "warning", text, "correct or remove it") for text in available.settings.warnings
        ),
        "lanes": lane_checks.lanes(available),
        "Codex profiles": lane_checks.codex_profiles(available),
        "tools": _tools(),
        "setup": plugin_checks.installation(available),
        "skills": plugin_checks.installed_skills(root),
        "hooks": plugin_checks.hooks(),
        "MCP": _mcp(),
        "runs": _lost_runs(),
        "probe": _probes(available, probe),
    }
    found: list[Finding] = []
    fixed = _repair(available, found) if fix else []
    for subject, check in checks.items():
        try:
            found.extend(check)
        except TfxError as error:
            # One broken file stops several checks, and is reported once.
            if all(finding.message != error.message for finding in found):
                found.append(findings.from_error(subject, error))
    healthy = all(finding.level != "problem" for finding in found)
    return Report(healthy, found, fixed)


def _repair(available: AvailableLanes, found: list[Finding]) -> list[str]:
    try:
        return [change.summary for change in changes.carry_out(lambda: setup.plan(available)).changes]
    except TfxError as error:
        found.append(findings.from_error("setup", error))
        return []


def _tools() -> Iterator[Finding]:
    for tool, flag in (("git", "--version"), ("tmux", "-V")):
        if path := shutil.which(tool):
            yield Finding(tool, "ok", programs.version(path, flag=flag))
        else:
            level: findings.Level = "problem" if tool == "git" else "note"
            yield Finding(tool, level, f"{tool} is not installed", "install it with your package manager")


def _mcp() -> Iterator[Finding]:
    drift = mcp.drift()
    yield from (Finding("MCP", "warning", line, "tfx mcp sync") for line in drift)
    if not drift:
        yield Finding("MCP", "ok", "the CLIs agree with the registry")


def _lost_runs() -> Iterator[Finding]:
    """Those that the user has not looked at yet."""
    for entry in watchlist.entries():
        if entry["status"] == "lost":
            with Store() as store:
                run = lookup.current(store, store.get(entry["id"]))
            yield Finding("runs", "warning", f"run {run.id} was lost: {run.title}", f"tfx result {run.id}")


def _probes(available: AvailableLanes, probe: Probe | None) -> Iterator[Finding]:
    if not probe:
        return
    for lane in lane_checks.usable_lanes(available):
        subject = f"{lane} probe"
        try:
            run = probe(lane)
        except TfxError as error:
            yield findings.from_error(subject, error)
            continue
        if run.status == "done":
            yield Finding(subject, "ok", f"{run.jobs[-1].model} answered in {run.seconds:.1f}s")
        elif run.error:
            yield Finding(subject, "problem", run.error.message, run.error.fix)
        else:
            yield Finding(subject, "problem", f"{lane} did not answer in time", f"tfx logs {run.id}")
