"""All settings merged. The environment beats the project, which beats the user, who beats the defaults."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfx_plugin.config import machine, toml_file
from tfx_plugin.state import files, hook_settings, paths
from tfx_plugin.state.errors import Misuse

_HUD_PARTS = ("context", "cost", "runs", "loop")
_RESERVED_LANE_NAMES = {"auto", "agy"}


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
    fleet: FleetSettings = FleetSettings()
    warnings: tuple[str, ...] = ()


def user_path() -> Path:
    return Path(paths.user_config())


def project_path(root: Path) -> Path:
    return root / ".triflux" / "config.toml"


def load_user() -> dict[str, Any]:
    """The user's own file, of which hooks are left their share."""
    changed = files.modified(paths.user_config())
    user = toml_file.load(user_path(), "user")
    hideable = [*_HUD_PARTS, *machine.CLIS, *user.get("lanes", {})]
    if unknown := [name for name in user.get("hud", {}).get("hide", ()) if name not in hideable]:
        fix = f"it can hide: {', '.join(dict.fromkeys(hideable))}"
        raise Misuse(f"{user_path()}, at hud.hide: the HUD has no '{unknown[0]}'", fix=fix)
    hook_settings.leave(user, changed)
    return user


def load_fleet() -> FleetSettings:
    return FleetSettings(**load_user().get("fleet", {}))


def load(root: Path) -> Settings:
    user = load_user()
    project = toml_file.load(project_path(root), "project")
    switches = machine.load()
    tables = {cli: {} for cli in machine.CLIS} | user.get("lanes", {})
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
        fleet=FleetSettings(**user.get("fleet", {})),
        warnings=switches.warnings,
    )


def _lane(name: str, tables: Mapping[str, dict[str, Any]], switches: machine.Switches) -> LaneSettings:
    table, place = tables[name], f"[lanes.{name}] in {user_path()}"
    cli = table.get("cli", name)
    if name in _RESERVED_LANE_NAMES or (name in machine.CLIS and cli != name):
        raise Misuse(f"{place} takes a name that triflux uses", fix="give the lane another name")
    if cli not in machine.CLIS:
        raise Misuse(f"{place} does not say which CLI it runs", fix=f"set cli to one of: {', '.join(machine.CLIS)}")
    binary = os.environ.get(machine.CLIS[cli]) or tables[cli].get("binary")
    switched_off = f"enabled = false under {place}" if table.get("enabled") is False else None
    derived = {
        "cli": cli,
        "binary": binary if name == cli else table.get("binary", binary),
        "disabled_by": switches.disabled.get(cli, switched_off),
    }
    return LaneSettings(**(table | derived))
