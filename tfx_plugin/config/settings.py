"""All settings, merged, and the user's approval of what a project's file asks for.

The environment overrides the project, then come the user's settings and the defaults.
The TFX_* switches come from the environment or else from machine-profile.env, which is parsed and never sourced.
"""

import contextlib
import hashlib
import io
import json
import os
import sys
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfx_plugin.config.files import fold_case, load_toml, read_text, validate
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.hook_settings import TABLES
from tfx_plugin.state.literals import Access, CheckAccess

CLIS = {"codex": "CODEX_BIN", "claude": "CLAUDE_BIN", "gemini": "GEMINI_BIN", "antigravity": "AGY_BIN"}
"""Each has a module in `lanes`, and a variable that names its program."""

_DISABLE = {f"TFX_DISABLE_{cli.upper()}": cli for cli in CLIS}
_LIMITS = {"TFX_STALL_THRESHOLD": "stall_seconds", "TFX_HARD_CEILING_SEC": "ceiling_seconds"}
_CODEX_PROFILE = "TFX_CODEX_PROFILE"
_MULTIPLEXER = "TFX_MULTIPLEXER_POLICY"
_USED = {*_DISABLE, *_LIMITS, _CODEX_PROFILE, _MULTIPLEXER}
# The Node triflux begins the file with these. They describe it, and are not settings.
_FILE_HEADER = {"TFX_MACHINE_PROFILE_VERSION", "TFX_MACHINE_OS"}
_ON, _OFF = {"1", "true", "yes", "on"}, {"0", "false", "no", "off", ""}

_HUD_PARTS = ("context", "cost", "runs", "loop")
_RESERVED_LANE_NAMES = {"auto", "agy"}


@dataclass(frozen=True)
class Switches:
    disabled: Mapping[str, str]
    """For each disabled CLI, the setting that disables it and where it is set."""
    limits: Mapping[str, float]
    codex_profile: str | None
    warnings: tuple[str, ...]


def machine_profile_path() -> Path:
    return Path(os.environ.get("TFX_MACHINE_PROFILE_PATH") or Path(paths.config_dir(), "machine-profile.env"))


def load_switches() -> Switches:
    found, warnings = _values_and_places()
    disabled, limits = {}, {}
    for key, (value, place) in found.items():
        if key in _DISABLE and value.lower() not in _OFF:
            # Guessing here could send code to a vendor that the user meant to rule out.
            if value.lower() not in _ON:
                raise Misuse(f"{key} is '{value}' in {place}", fix="set it to 1 (disabled) or 0")
            disabled[_DISABLE[key]] = f"{key} in {place}"
        elif key in _LIMITS and value.isdecimal():
            limits[_LIMITS[key]] = float(value)
        elif key in _LIMITS and value:
            warnings.append(f"ignored {key}='{value}' in {place}: it takes whole seconds")
    codex_profile, _ = found.get(_CODEX_PROFILE, ("", ""))
    return Switches(disabled, limits, codex_profile or None, tuple(warnings))


def multiplexer() -> str:
    found, _ = _values_and_places()
    value, place = found.get(_MULTIPLEXER, ("", ""))
    if value.lower() not in ("tmux", "psmux", ""):
        raise Misuse(f"{_MULTIPLEXER} is '{value}' in {place}", fix="set it to tmux or psmux")
    return value.lower() or ("psmux" if sys.platform == "win32" else "tmux")


def _values_and_places() -> tuple[dict[str, tuple[str, str]], list[str]]:
    path = machine_profile_path()
    in_file, warnings = _read_machine_profile(path)
    found = {key: (value, str(path)) for key, value in in_file.items()}
    found |= {key: (os.environ[key].strip(), "the environment") for key in _USED & os.environ.keys()}
    return found, warnings


def _read_machine_profile(path: Path) -> tuple[dict[str, str], list[str]]:
    text = read_text(path)
    if not text:
        return {}, []
    from dotenv.parser import parse_stream

    values, warnings = {}, []
    for binding in parse_stream(io.StringIO(text)):
        key, line = (binding.key or "").upper(), binding.original.string.strip()
        if key in _USED and binding.value is not None:
            values[key] = binding.value.strip()
        elif (key or binding.error) and key not in _FILE_HEADER:
            if "DISABLE" in line.upper():
                fix = f"write it as KEY=1 or KEY=0, with one of: {', '.join(_DISABLE)}"
                raise Misuse(f"{path} has a line that cannot be read: {line[:80]}", fix=fix)
            warnings.append(f"{path}: {key or 'a line'} is not a setting of triflux and was skipped; remove it")
    return values, warnings


@dataclass(frozen=True)
class LaneSettings:
    cli: str
    enabled: bool = False
    """The user opted in, which a lane needs if it carries a caution or would cost money unasked."""
    disabled_by: str | None = None
    binary: str | None = None
    profile: str | None = None
    model: str | None = None
    effort: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    use_api_key: bool = False
    local: bool | None = None
    """Its model runs on the user's own hardware. By default, a Codex profile tells."""
    trusted: bool = False
    """The user vouches for this local model's judgement."""


@dataclass(frozen=True)
class Limits:
    """Zero switches a limit off."""

    start_seconds: float = 120
    stall_seconds: float = 1200
    ceiling_seconds: float = 6 * 3600


@dataclass(frozen=True)
class SandboxSettings:
    access: CheckAccess = "write"
    writable: list[str] = field(default_factory=list)
    readable: list[str] = field(default_factory=list)
    """Paths that the check may read although they may hold credentials."""
    env: list[str] = field(default_factory=list)
    """Variables that the check gets although they look like credentials."""


@dataclass(frozen=True)
class FleetSettings:
    address: str = "127.0.0.1:7233"
    namespace: str = "default"
    remote: str | None = None
    tls: bool | None = None
    """By default, on for a server on another machine."""
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    heartbeat_seconds: float = 30
    patience_seconds: float = 120

    @property
    def is_local(self) -> bool:
        return self.address.rpartition(":")[0].lower() in ("127.0.0.1", "localhost")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])


@dataclass(frozen=True)
class NotifySettings:
    command: str
    after_seconds: float


@dataclass(frozen=True)
class Settings:
    lanes: Mapping[str, LaneSettings]
    role_lanes: Mapping[str, list[str]] = field(default_factory=dict)
    """For some roles, the lanes to try in place of the built-in ones, each `lane` or `lane:profile`."""
    codex_profile: str | None = None
    limits: Limits = Limits()
    project_roles: Collection[str] = ()
    """Those of `role_lanes` that the project set, not the user."""
    project_check: str | None = None
    worktree_setup: str | None = None
    """Like `project_check`, not to be run before the user has approved it."""
    worktree_copy: Sequence[str] = ()
    junit: str | None = None
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    project_sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    """What the project asks for beyond the user's own `sandbox`. It needs the user's approval too."""
    fleet: FleetSettings = FleetSettings()
    warnings: tuple[str, ...] = ()


def user_path() -> Path:
    return Path(paths.user_config())


def project_path(root: Path) -> Path:
    return root / ".triflux" / "config.toml"


def load_user() -> dict[str, Any]:
    """Load the user's config.toml, and refresh the copy of the tables that hooks read."""
    changed = files.modified(paths.user_config())
    user = load_toml(user_path(), "user")
    hideable = [*_HUD_PARTS, *CLIS, *user.get("lanes", {})]
    if unknown := [name for name in user.get("hud", {}).get("hide", ()) if name not in hideable]:
        fix = f"it can hide: {', '.join(dict.fromkeys(hideable))}"
        raise Misuse(f"{user_path()}, at hud.hide: the HUD has no '{unknown[0]}'", fix=fix)
    _copy_for_hooks(user, changed)
    return user


def load_fleet() -> FleetSettings:
    return FleetSettings(**load_user().get("fleet", {}))


def load_notify() -> NotifySettings | None:
    user = load_toml(user_path(), "user")
    return NotifySettings(user["notify"], user.get("notify_after_seconds", 60)) if "notify" in user else None


def load(root: Path) -> Settings:
    user = load_user()
    project = load_toml(project_path(root), "project")
    switches = load_switches()
    tables = {cli: {} for cli in CLIS} | user.get("lanes", {})
    roles = user.get("roles", {}) | project.get("roles", {})
    return Settings(
        lanes={name: _lane(name, tables, switches) for name in tables},
        role_lanes={role: table["lanes"] for role, table in roles.items()},
        codex_profile=switches.codex_profile,
        limits=Limits(**{**user.get("limits", {}), **switches.limits}),
        project_roles=set(project.get("roles", ())),
        project_check=project.get("check"),
        worktree_setup=project.get("worktree", {}).get("setup"),
        worktree_copy=[os.path.normpath(pattern) for pattern in project.get("worktree", {}).get("copy", ())],
        junit=project.get("junit"),
        sandbox=SandboxSettings(user.get("check_access", "write"), **user.get("sandbox", {})),
        project_sandbox=SandboxSettings(project.get("check_access", "write"), **project.get("sandbox", {})),
        fleet=FleetSettings(**user.get("fleet", {})),
        warnings=(*switches.warnings, *_effort_warnings(user)),
    )


def _effort_warnings(user: Mapping[str, Any]) -> list[str]:
    warning = f"{user_path()}: effort.fork was skipped, as a fork always inherits its parent's effort; remove it"
    return [warning] if "fork" in user.get("effort", {}) else []


def _lane(name: str, tables: Mapping[str, dict[str, Any]], switches: Switches) -> LaneSettings:
    table, place = tables[name], f"[lanes.{name}] in {user_path()}"
    cli = table.get("cli", name)
    if name in _RESERVED_LANE_NAMES or (name in CLIS and cli != name):
        raise Misuse(f"{place} takes a name that triflux uses", fix="give the lane another name")
    if cli not in CLIS:
        raise Misuse(f"{place} does not say which CLI it runs", fix=f"set cli to one of: {', '.join(CLIS)}")
    binary = os.environ.get(CLIS[cli]) or tables[cli].get("binary")
    switched_off = f"enabled = false under {place}" if table.get("enabled") is False else None
    derived = {
        "cli": cli,
        "binary": binary if name == cli else table.get("binary", binary),
        "disabled_by": switches.disabled.get(cli, switched_off),
    }
    return LaneSettings(**(table | derived))


def _copy_for_hooks(config: dict[str, Any], changed: float) -> None:
    """`changed` is the file's time from before it was read, so that an edit in between shows as unapplied."""
    copy = {"changed": changed, **{name: config[name] for name in TABLES if name in config}}
    if not (changed or config):
        files.discard(paths.hook_settings_copy())
    elif copy != files.read_json(paths.hook_settings_copy()):
        with contextlib.suppress(OSError):
            paths.private_state_dir()
            files.write_json(paths.hook_settings_copy(), copy)


Approve = Callable[[str], bool]
"""May ask the user about a command from the project's file that they have not yet approved."""


def is_approved(root: Path, command: str) -> bool:
    return _approval_path(root, command).exists()


def save_approval(root: Path, command: str) -> None:
    paths.private_state_dir("approved")
    _approval_path(root, command).write_bytes(os.fsencode(f"{root}\n{command}\n"))


def _approval_path(root: Path, command: str) -> Path:
    return Path(paths.state_dir(), "approved", hashlib.sha256(os.fsencode(f"{root}\0{command}")).hexdigest())


def chain_path(root: Path) -> Path:
    return root / ".triflux" / "config" / "escalation-chain.json"


def read_chain(root: Path) -> list[dict[str, str]] | None:
    """Each step's `cli` and `model`, and perhaps its `profile`; None without the file."""
    path = chain_path(root)
    if (text := read_text(path)) is None:
        return None
    try:
        document = json.loads(text, object_hook=lambda table: fold_case(table, path))
    except (ValueError, RecursionError) as error:
        raise Misuse(f"{path} is not valid JSON: {error}", fix="correct it, or remove the file") from None
    validate(document, "chain", path)
    return list(document["chain"])


def approved_setup(root: Path, settings: Settings, approve: Approve) -> str | None:
    setup = settings.worktree_setup
    if setup and not is_allowed(root, setup, approve):
        raise Misuse(f"the project's worktree setup `{setup}` is not approved", fix="read it, then run `tfx approve`")
    return setup


def is_allowed(root: Path, command: str, approve: Approve) -> bool:
    """Whether a command from the project's file may run."""
    if not is_approved(root, command):
        if not approve(command):
            return False
        save_approval(root, command)
    return True


def sandbox_request(settings: Settings) -> str | None:
    """What the project asks for its check's sandbox, as the text that the user approves."""
    wanted = settings.project_sandbox
    if wanted == SandboxSettings():
        return None
    lists = [f"{name} = {json.dumps(value)}" for name, value in vars(wanted).items() if value and name != "access"]
    return ", ".join([f"check_access = {wanted.access}", *lists])


def approved_sandbox(
    root: Path, settings: Settings, approve: Approve, notices: list[str], *, at_least: Access = "write"
) -> SandboxSettings:
    """The widest of `at_least`, the user's settings and the project's, if the user has approved those."""
    granted = [settings.sandbox]
    if request := sandbox_request(settings):
        if is_allowed(root, request, approve):
            granted.append(settings.project_sandbox)
        else:
            notices.append(f"the check did not get what the project asks for ({request}): run `tfx approve`")
    levels: tuple[CheckAccess, ...] = typing.get_args(CheckAccess)
    wanted = {at_least, *(each.access for each in granted)}
    return SandboxSettings(
        access=next(level for level in reversed(levels) if level in wanted),
        writable=[str(root / os.path.expanduser(path)) for each in granted for path in each.writable],
        readable=[str(root / os.path.expanduser(path)) for each in granted for path in each.readable],
        env=[name for each in granted for name in each.env],
    )
