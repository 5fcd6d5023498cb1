"""Doctor's look at the CLIs. It finds each through the roster, as a run does."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from tfx_plugin.install import findings, profiles, programs
from tfx_plugin.install.findings import Finding, Level
from tfx_plugin.install.user_files import shown
from tfx_plugin.lanes import claude_health, codex_config, codex_health, native_windows
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.errors import TfxError

_SANDBOX_CHECKS = {"codex": codex_health.sandbox_failure, "claude": claude_health.sandbox_failure}
_SIGN_INS = {"subscription": "signed in with a subscription", "api": "billed to an API key", "provider": "own provider"}


def usable_lanes(available: AvailableLanes) -> list[str]:
    return [
        name for name in available.settings.lanes if not available.obstacle(_candidate(name, available), named=False)
    ]


def lanes(available: AvailableLanes) -> Iterator[Finding]:
    with ThreadPoolExecutor() as pool:
        for found in pool.map(lambda name: list(_lane(name, available)), available.settings.lanes):
            yield from found
    available.pick(role_table().default_role, None)


def _candidate(name: str, available: AvailableLanes) -> Candidate:
    return Candidate(name, available.settings.lanes[name].profile, "", None)


def _lane(name: str, available: AvailableLanes) -> Iterator[Finding]:
    lane, candidate, binary = available.settings.lanes[name], _candidate(name, available), available.binary(name)
    # For a CLI that is absent, that says more than its not being enabled.
    if obstacle := available.obstacle(candidate, named=not binary):
        level: Level = "problem" if lane.binary and not binary and not lane.disabled_by else "note"
        yield Finding(name, level, obstacle.reason.removeprefix(f"{name} "), obstacle.fix)
    if obstacle or not binary:
        return
    env = available.env(candidate)
    try:
        # Asked for its version, Gemini exits in the middle of a write to its home, and leaves the pieces.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as aside:
            found = f"{programs.version(binary, env | {'GEMINI_CLI_HOME': aside})} at {shown(binary)}"
    except TfxError as error:
        yield Finding(name, "problem", error.message, available.lane(name).TRAITS.install)
        return
    if sign_in := _SIGN_INS.get(available.billing(candidate)):
        yield Finding(name, "ok", f"{found}, {sign_in}")
    else:
        fix = f"run `{available.lane(name).TRAITS.binary}` once and sign in, then try it with `tfx doctor --probe`"
        yield Finding(name, "warning", f"{found}, with no sign-in to be seen", fix)
    subject = f"{name} sandbox"
    try:
        native_windows.require_sandbox(lane.cli, "write", env)
    except TfxError as refusal:
        yield Finding(subject, "warning", refusal.message, refusal.fix)
        return
    if check := _SANDBOX_CHECKS.get(lane.cli):
        failure = check(binary, env)
        yield Finding(subject, "problem", failure.message, failure.fix) if failure else Finding(subject, "ok", "starts")


def codex_profiles(available: AvailableLanes) -> Iterator[Finding]:
    if not (binary := available.binary("codex")):
        return
    subject, env = "Codex profiles", profiles.codex_env(available)
    config = codex_config.config_path(env)
    if "profile" in codex_config.read(config):
        message = f"the top-level `profile` key in {shown(config)} stops Codex from starting"
        yield Finding(subject, "problem", message, "delete that line")
    known = {profile.name: profile for profile in profiles.listing(available)}
    for name in profiles.legacy_names(available):
        level: Level = "problem" if name in known and known[name].path else "warning"
        yield Finding(subject, level, f"{name} is an old [profiles.{name}] table", profiles.legacy_fix(name, available))
    for name in usable_lanes(available):
        lane = available.settings.lanes[name]
        if lane.cli == "codex" and lane.profile and not lane.model:
            try:
                profiles.find(lane.profile, available)
            except TfxError as error:
                yield findings.from_error(name, error)
    models = codex_health.models(binary, env)
    users: dict[str, list[profiles.Profile]] = {}
    for profile in known.values():
        if profile.model:
            users.setdefault(profile.model, []).append(profile)
    for slug, group in users.items():
        names = ", ".join(profile.name for profile in group)
        change = f"tfx profile set {group[0].name if len(group) == 1 else 'NAME'}"
        if not (model := models.get(slug)):
            if models and not codex_config.has_own_provider(env, group[0].name):
                yield Finding(subject, "warning", f"Codex lists no model {slug} ({names})", f"{change} --model MODEL")
            continue
        if model.successor:
            message = f"{slug} is superseded by {model.successor} ({names})"
            yield Finding(
                subject, "warning" if model.retiring else "note", message, f"{change} --model {model.successor}"
            )
        for profile in group:
            if profile.effort and profile.effort not in model.efforts:
                fix = f"tfx profile set {profile.name} --effort {'|'.join(model.efforts)}"
                yield Finding(subject, "warning", f"{slug} has no effort {profile.effort} ({profile.name})", fix)
