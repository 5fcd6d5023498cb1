"""Checking the CLIs and the installation. Every result that is not ok names its fix."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tfx_plugin import flows, sandbox
from tfx_plugin.config import settings
from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.install import changes, claude_settings, mcp, plugin_store, profiles, setup, skills, status_line, tools
from tfx_plugin.install.user_files import shown
from tfx_plugin.lanes import claude, codex, codex_health, require_sandbox
from tfx_plugin.launch.start import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.routing.roles import Candidate, role_table
from tfx_plugin.runs import lookup
from tfx_plugin.runs.available_lanes import AvailableLanes, model_obstacle
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import Receipt, wait_for_receipt
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.store import Store
from tfx_plugin.state import claude_sandbox, files, paths, usage, watchlist
from tfx_plugin.state.errors import TfxError

Level = Literal["ok", "note", "warning", "problem"]

Probe = Callable[[Candidate], Receipt]
"""Runs a tiny prompt on that lane and model."""

_SANDBOX_CHECKS = {"codex": codex_health.sandbox_failure, "claude": claude.sandbox_failure}
_SIGN_INS = {"subscription": "signed in with a subscription", "api": "billed to an API key", "provider": "own provider"}

_RECENT_SECONDS = 7 * 86400

_PROBE_SECONDS = 120


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    level: Level
    message: str
    fix: str | None = None
    repairable: bool = False
    """Whether `tfx doctor --fix` repairs it."""


@dataclass(frozen=True)
class DoctorReport:
    healthy: bool
    findings: list[Diagnosis]
    fixed: list[str]


def _from_error(subject: str, error: TfxError) -> Diagnosis:
    return Diagnosis(subject, "problem", error.message, error.fix)


def diagnose(root: Path, *, fix: bool, probe: Probe | None) -> DoctorReport:
    try:
        available = AvailableLanes(settings.load(root))
    except TfxError as error:
        return DoctorReport(False, [_from_error("settings", error)], [])
    checks: dict[str, Iterable[Diagnosis]] = {
        "settings": (
            Diagnosis("settings", "warning", text, "correct or remove it") for text in available.settings.warnings
        ),
        "lanes": _check_lanes(available),
        "Codex profiles": _check_codex_profiles(available),
        "tools": _check_tools(),
        "check sandbox": _check_sandbox(available.settings),
        "setup": _check_installation(available),
        "Claude Code": _check_claudes_sandbox(root),
        "skills": _check_skills(root),
        "hooks": _check_hooks(),
        "MCP": _check_mcp(),
        "runs": _check_lost_runs(),
        "probe": _probe_lanes(available, probe) if probe else _check_refused_models(available),
    }
    found: list[Diagnosis] = []
    fixed = _repair(available, found) if fix else []
    for subject, check in checks.items():
        try:
            found.extend(check)
        except TfxError as error:
            # One broken file stops several checks, and is reported once.
            if all(finding.message != error.message for finding in found):
                found.append(_from_error(subject, error))
    healthy = all(finding.level != "problem" for finding in found)
    return DoctorReport(healthy, found, fixed)


def _repair(available: AvailableLanes, found: list[Diagnosis]) -> list[str]:
    try:
        return [change.summary for change in changes.apply(lambda: setup.plan(available)).changes]
    except TfxError as error:
        found.append(_from_error("setup", error))
        return []


def _check_tools() -> Iterator[Diagnosis]:
    for tool, flag in (("git", "--version"), ("tmux", "-V")):
        if path := paths.find_program(tool):
            yield Diagnosis(tool, "ok", tools.version(path, flag=flag))
        else:
            level: Level = "problem" if tool == "git" else "note"
            yield Diagnosis(tool, level, f"{tool} is not installed", "install it with your package manager")


def _check_sandbox(current: settings.Settings) -> Iterator[Diagnosis]:
    if current.sandbox.access == "full":
        message = "is off, so checks run what a worker wrote with your rights"
        yield Diagnosis("check sandbox", "note", message, "remove check_access from your config.toml")
        return
    sandbox.require()
    yield Diagnosis("check sandbox", "ok", "starts")


def _check_claudes_sandbox(root: Path) -> Iterator[Diagnosis]:
    if claude_sandbox.confines_tfx(str(root)):
        yield Diagnosis("Claude Code", "problem", claude_sandbox.PROBLEM, claude_sandbox.FIX)


def _check_mcp() -> Iterator[Diagnosis]:
    drift = mcp.drift()
    yield from (Diagnosis("MCP", "warning", line, "tfx mcp sync") for line in drift)
    if not drift:
        yield Diagnosis("MCP", "ok", "the CLIs match the registry")


def _check_lost_runs() -> Iterator[Diagnosis]:
    """Report the lost runs that the user has not looked at yet."""
    for entry in watchlist.entries():
        if entry["status"] == "lost":
            with Store() as store:
                run = lookup.current(store, store.get(entry["id"]))
            yield Diagnosis("runs", "warning", f"run {run.id} was lost: {run.title}", f"tfx result {run.id}")


def _check_refused_models(available: AvailableLanes) -> Iterator[Diagnosis]:
    for lane in available.settings.lanes:
        for refusal in usage.refused_models(lane).values():
            obstacle = model_obstacle(lane, refusal)
            yield Diagnosis(f"{lane} models", "note", obstacle.reason, obstacle.fix)


def _probe_lanes(available: AvailableLanes, probe: Probe) -> Iterator[Diagnosis]:
    for lane in _usable_lanes(available):
        used = (available.options(role, lane)[0] for role in role_table().roles)
        models = {candidate.model_name: replace(candidate, pinned=True) for candidate in used}
        try:
            found = list(_probe_models(f"{lane} probe", models.values(), probe))
        except TfxError as error:
            found = [_from_error(f"{lane} probe", error)]
        has_answered = any(finding.level == "ok" for finding in found)
        yield from (finding if has_answered else replace(finding, level="problem") for finding in found)


def _probe_models(subject: str, models: Iterable[Candidate], probe: Probe) -> Iterator[Diagnosis]:
    """Stops at a failure that the lane's other models would share."""
    for model in models:
        run = probe(model)
        if run.status == "done":
            yield Diagnosis(subject, "ok", f"{run.jobs[-1].model} answered in {run.seconds:.1f}s")
        elif not run.error:
            yield Diagnosis(subject, "problem", f"{model.lane} did not answer in time", f"tfx logs {run.id}")
            return
        elif job := _refusal_of_model(run):
            assert job.error
            yield Diagnosis(subject, "warning", f"{model.model_name}: {job.error.message}", job.error.fix)
        else:
            yield Diagnosis(subject, "problem", run.error.message, run.error.fix)
            return


def _refusal_of_model(run: Receipt) -> Job | None:
    with Store() as store:
        return next((job for job in store.jobs(run.id) if job.only_model), None)


def _usable_lanes(available: AvailableLanes) -> list[str]:
    return [
        name for name in available.settings.lanes if not available.obstacle(_candidate(name, available), named=False)
    ]


def _check_lanes(available: AvailableLanes) -> Iterator[Diagnosis]:
    with ThreadPoolExecutor() as pool:
        for found in pool.map(lambda name: list(_check_lane(name, available)), available.settings.lanes):
            yield from found
    available.pick(role_table().default_role, None)


def _candidate(name: str, available: AvailableLanes) -> Candidate:
    return Candidate(name, available.settings.lanes[name].profile, "", None)


def _check_lane(name: str, available: AvailableLanes) -> Iterator[Diagnosis]:
    lane, candidate, binary = available.settings.lanes[name], _candidate(name, available), available.binary(name)
    # For a missing CLI, "not installed" is more useful than "not enabled".
    if obstacle := available.obstacle(candidate, named=not binary):
        level: Level = "problem" if lane.binary and not binary and not lane.disabled_by else "note"
        yield Diagnosis(name, level, obstacle.reason.removeprefix(f"{name} "), obstacle.fix)
    if obstacle or not binary:
        return
    env = available.env(candidate)
    try:
        # `gemini --version` exits in the middle of a write to its home folder, and leaves partial files.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch_home:
            found = f"{tools.version(binary, env | {'GEMINI_CLI_HOME': scratch_home})} at {shown(binary)}"
    except TfxError as error:
        yield Diagnosis(name, "problem", error.message, available.lane(name).TRAITS.install)
        return
    if sign_in := _SIGN_INS.get(available.billing(candidate)):
        yield Diagnosis(name, "ok", f"{found}, {sign_in}")
    else:
        fix = f"run `{available.lane(name).TRAITS.binary}` once and sign in, then try it with `tfx doctor --probe`"
        yield Diagnosis(name, "warning", f"{found}, but it does not seem to be signed in", fix)
    subject = f"{name} sandbox"
    try:
        require_sandbox(lane.cli, "write", env)
    except TfxError as refusal:
        yield Diagnosis(subject, "warning", refusal.message, refusal.fix)
        return
    if check := _SANDBOX_CHECKS.get(lane.cli):
        failure = check(binary, env)
        yield (
            Diagnosis(subject, "problem", failure.message, failure.fix)
            if failure
            else Diagnosis(subject, "ok", "starts")
        )


def _check_codex_profiles(available: AvailableLanes) -> Iterator[Diagnosis]:
    if not (binary := available.binary("codex")):
        return
    subject, env = "Codex profiles", profiles.codex_env(available)
    config = codex.config_path(env)
    if "profile" in codex.read_config(config):
        message = f"the top-level `profile` key in {shown(config)} stops Codex from starting"
        yield Diagnosis(subject, "problem", message, "delete that line")
    known = {profile.name: profile for profile in profiles.listing(available)}
    for name in profiles.legacy_names(available):
        level: Level = "problem" if name in known and known[name].path else "warning"
        yield Diagnosis(
            subject, level, f"{name} is an old [profiles.{name}] table", profiles.legacy_fix(name, available)
        )
    for name in _usable_lanes(available):
        lane = available.settings.lanes[name]
        if lane.cli == "codex" and lane.profile and not lane.model:
            try:
                profiles.find(lane.profile, available)
            except TfxError as error:
                yield _from_error(name, error)
    models = codex_health.models(binary, env)
    users: dict[str, list[profiles.Profile]] = {}
    for profile in known.values():
        if profile.model:
            users.setdefault(profile.model, []).append(profile)
    for slug, group in users.items():
        names = ", ".join(profile.name for profile in group)
        change = f"tfx profile set {group[0].name if len(group) == 1 else 'NAME'}"
        if not (model := models.get(slug)):
            if models and not codex.has_own_provider(env, group[0].name):
                yield Diagnosis(subject, "warning", f"Codex lists no model {slug} ({names})", f"{change} --model MODEL")
            continue
        if model.successor:
            message = f"{slug} is superseded by {model.successor} ({names})"
            yield Diagnosis(
                subject, "warning" if model.retiring else "note", message, f"{change} --model {model.successor}"
            )
        for profile in group:
            if profile.effort and profile.effort not in model.efforts:
                fix = f"tfx profile set {profile.name} --effort {'|'.join(model.efforts)}"
                yield Diagnosis(subject, "warning", f"{slug} has no effort {profile.effort} ({profile.name})", fix)


def _check_installation(available: AvailableLanes) -> Iterator[Diagnosis]:
    pending, origin = setup.plan(available).changes, staging.recorded_origin()
    if not origin:
        message = "has not been run: it puts `tfx` on your PATH, and the plugin and its HUD in Claude Code"
        yield Diagnosis("setup", "warning", message, "tfx setup", repairable=True)
        return
    # The stable copy is not out of date just because doctor is run from another clone or wheel.
    if origin != staging.running_origin():
        pending = [change for change in pending if change.subject != "stable copy"]
    for change in pending:
        yield Diagnosis(
            change.subject, "warning", f"not done yet: {change.summary}", "tfx doctor --fix", repairable=True
        )
    waiting = {change.subject for change in pending}
    if "stable copy" not in waiting:
        yield _check_stable_copy(origin)
    if problem := setup.path_problem():
        yield Diagnosis("launchers", "warning", *problem)
    elif "launchers" not in waiting:
        yield Diagnosis("launchers", "ok", "tfx is on PATH")
    if available.binary("claude") and "plugin" not in waiting:
        yield Diagnosis("plugin", "ok", f"runs from {shown(plugin_store.installed()[plugin_store.PLUGIN])}")
    if available.binary("claude") and "HUD" not in waiting:
        ours = status_line.is_ours(claude_settings.get(status_line.KEYS))
        theirs = Diagnosis("HUD", "note", "your own status line is shown instead", "tfx setup --status-line both")
        yield Diagnosis("HUD", "ok", "is the status line") if ours else theirs


def _check_stable_copy(origin: staging.Origin) -> Diagnosis:
    origin = plugin_store.current_location(origin)
    if (origin.path / "tfx_plugin").is_dir() and not staging.is_copy_of(origin):
        return Diagnosis(
            "stable copy", "warning", f"differs from the {origin.kind} at {shown(origin.path)}", "tfx update"
        )
    return Diagnosis("stable copy", "ok", f"{stable_copy.record()['version']}, from the {origin.kind}")


def _check_skills(root: Path) -> Iterator[Diagnosis]:
    found = skills.listing(root)
    ours = {skill.name for skill in found if skill.source == "triflux"}
    if ours:
        yield Diagnosis("skills", "ok", f"{len(ours)} of triflux, {len(found) - len(ours)} others")
    else:
        yield Diagnosis("skills", "problem", "the plugin's skills are missing", "tfx update")
    for skill in found:
        folder = Path(skill.path).parent
        if skill.name in ours and folder.parents[1] in (Path(paths.claude_dir()), root / ".claude"):
            fix = f"remove that folder, or type /triflux:{skill.name}"
            yield Diagnosis("skills", "warning", f"{shown(folder)} takes over /{skill.name}", fix)


def _check_hooks() -> Iterator[Diagnosis]:
    python, user = shutil.which("python3"), claude_settings.load()
    if not (python and tools.is_at_least(python, 3, 9)):
        yield Diagnosis("hooks", "problem", "hooks need python3 on PATH, at 3.9 or newer", "install it")
    elif user.get("disableAllHooks"):
        message = "disableAllHooks switches off the hooks, the band and the HUD"
        yield Diagnosis("hooks", "warning", message, f"remove it from {shown(claude_settings.path())}")
    else:
        yield Diagnosis("hooks", "ok", f"run on {shown(python)}")
    if os.environ.get("CLAUDE_CODE_EFFORT_LEVEL"):
        yield Diagnosis("hooks", "warning", "CLAUDE_CODE_EFFORT_LEVEL overrides every subagent's effort", "unset it")
    log = Path(paths.hook_errors_log())
    if log.exists() and time.time() - log.stat().st_mtime < _RECENT_SECONDS and (tail := files.tail(log, 500)):
        message = f"a hook failed recently: {tail.splitlines()[-1]}"
        yield Diagnosis("hooks", "warning", message, f"please report it, with {shown(log)}; then delete that file")


def try_lane(model: Candidate) -> Receipt:
    """Send a lane's model a tiny read-only prompt, from an empty folder so that no code leaves the machine."""
    with tempfile.TemporaryDirectory(prefix="tfx-probe-") as folder:
        options = Options("Answer with the one word: ready", cli=model.lane, role="explore")
        plan = plan_run(FlowChoice(flows.DEFAULT), options, flows.NoParams(), Path(folder))
        plan.draft.change(chain=[model])
        record = lookup.find_run(plan.start(), Path(folder))
        try:
            run = wait_for_receipt(record, _PROBE_SECONDS)
        except KeyboardInterrupt:
            cancel_run(record)
            raise
        return cancel_run(record) if run.status == "running" else run
