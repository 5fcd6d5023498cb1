"""What doctor asks of the plugin: its copy, launchers, skills and hooks."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.install import (
    claude_settings,
    launchers,
    plugin_store,
    programs,
    setup,
    skills,
    status_line,
)
from tfx_plugin.install.findings import Finding
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import files, paths

_RECENT_SECONDS = 7 * 86400


def installation(available: AvailableLanes) -> Iterator[Finding]:
    pending, origin = setup.plan(available).changes, staging.recorded_origin()
    if not origin:
        message = "has not been run: it puts `tfx` on your PATH, and the plugin and its HUD in Claude Code"
        yield Finding("setup", "warning", message, "tfx setup", repairable=True)
        return
    # Which clone or wheel runs this doctor is no fault of the copy.
    if origin != staging.running_origin():
        pending = [change for change in pending if change.subject != "stable copy"]
    for change in pending:
        yield Finding(change.subject, "warning", f"yet to do: {change.summary}", "tfx doctor --fix", repairable=True)
    waiting = {change.subject for change in pending}
    if "stable copy" not in waiting:
        yield _stable_copy(origin)
    if trouble := launchers.path_trouble():
        yield Finding("launchers", "warning", *trouble)
    elif "launchers" not in waiting:
        yield Finding("launchers", "ok", "tfx is on PATH")
    if available.binary("claude") and "plugin" not in waiting:
        yield Finding("plugin", "ok", f"runs from {shown(plugin_store.installed()[plugin_store.PLUGIN])}")
    if available.binary("claude") and "HUD" not in waiting:
        ours = status_line.is_ours(claude_settings.get(status_line.KEYS))
        theirs = Finding("HUD", "note", "your own status line is shown instead", "tfx setup --status-line both")
        yield Finding("HUD", "ok", "is the status line") if ours else theirs


def _stable_copy(origin: staging.Origin) -> Finding:
    origin = plugin_store.as_it_is_now(origin)
    if (origin.path / "tfx_plugin").is_dir() and not staging.is_copy_of(origin):
        return Finding(
            "stable copy", "warning", f"differs from the {origin.kind} at {shown(origin.path)}", "tfx update"
        )
    return Finding("stable copy", "ok", f"{stable_copy.record()['version']}, from the {origin.kind}")


def installed_skills(root: Path) -> Iterator[Finding]:
    found = skills.listing(root)
    ours = {skill.name for skill in found if skill.source == "triflux"}
    if ours:
        yield Finding("skills", "ok", f"{len(ours)} of triflux, {len(found) - len(ours)} others")
    else:
        yield Finding("skills", "problem", "the plugin has lost its skills", "tfx update")
    for skill in found:
        folder = Path(skill.path).parent
        if skill.name in ours and folder.parents[1] in (Path(paths.claude_dir()), root / ".claude"):
            fix = f"remove that folder, or type /triflux:{skill.name}"
            yield Finding("skills", "warning", f"{shown(folder)} takes over /{skill.name}", fix)


def hooks() -> Iterator[Finding]:
    python, user = shutil.which("python3"), claude_settings.load()
    if not (python and programs.is_at_least(python, 3, 9)):
        yield Finding("hooks", "problem", "hooks need python3 on PATH, at 3.9 or newer", "install it")
    elif user.get("disableAllHooks"):
        message = "disableAllHooks switches off the hooks, the band and the HUD"
        yield Finding("hooks", "warning", message, f"remove it from {shown(claude_settings.path())}")
    else:
        yield Finding("hooks", "ok", f"run on {shown(python)}")
    if os.environ.get("CLAUDE_CODE_EFFORT_LEVEL"):
        yield Finding("hooks", "warning", "CLAUDE_CODE_EFFORT_LEVEL overrides every subagent's effort", "unset it")
    log = Path(paths.hook_errors_log())
    if log.exists() and time.time() - log.stat().st_mtime < _RECENT_SECONDS and (tail := files.tail(log, 500)):
        message = f"a hook has failed lately: {tail.splitlines()[-1]}"
        yield Finding("hooks", "warning", message, f"please report it, with {shown(log)}; then delete that file")
