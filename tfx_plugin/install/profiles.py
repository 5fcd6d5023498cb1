"""Codex's profile files, which give roles their model and effort."""

import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.install import user_files
from tfx_plugin.install.changes import Plan, SetupRecord
from tfx_plugin.install.user_files import shown
from tfx_plugin.lanes import codex
from tfx_plugin.routing.roles import candidates, role_table, unknown_name
from tfx_plugin.runs import process
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.errors import Misuse

_SUFFIX = ".config.toml"
_EFFORT = "model_reasoning_effort"


@dataclass(frozen=True)
class Profile:
    name: str
    model: str | None
    effort: str | None
    path: str | None
    """None while there is no file, and the built-in values apply."""
    built_in: bool
    roles: list[str]


def codex_env(available: AvailableLanes) -> dict[str, str]:
    return process.inherited_env() | dict(available.settings.lanes["codex"].env)


def listing(available: AvailableLanes) -> list[Profile]:
    return [_profile(name, available) for name in _names(available)]


def find(name: str, available: AvailableLanes) -> Profile:
    name = _resolved(name, available)
    if name not in _names(available):
        raise unknown_name("profile", name, _names(available))
    return _profile(name, available)


def legacy_names(available: AvailableLanes) -> list[str]:
    """The [profiles.NAME] tables of config.toml. Codex refuses to start with such a name."""
    tables = codex.read_config(codex.config_path(codex_env(available))).get("profiles")
    return list(tables) if isinstance(tables, dict) else []


def legacy_fix(name: str, available: AvailableLanes) -> str:
    config = shown(codex.config_path(codex_env(available)))
    return f"move the lines of [profiles.{name}] from {config} to {shown(_path(name, available))}, without that header"


def plan_missing(plan: Plan, record: SetupRecord, available: AvailableLanes) -> None:
    legacy = legacy_names(available)
    for name, default in role_table().profiles["codex"].items():
        if name in legacy:
            plan.notices.append(f"the Codex profile {name} is in the old form: {legacy_fix(name, available)}")
        elif not os.path.lexists(path := _path(name, available)):
            text = f'model = "{default.model}"\n{_EFFORT} = "{default.effort}"\n'
            plan.add("Codex profiles", f"write {shown(path)}", partial(record.place, path, text))


def set_values(name: str, model: str | None, effort: str | None, available: AvailableLanes) -> Profile:
    import tomlkit

    name = _resolved(name, available)
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}", name):
        raise Misuse(f"'{name}' cannot name a Codex profile", fix="use letters, digits, _ and -")
    if name in legacy_names(available):
        raise Misuse(f"the Codex profile {name} is in the old form", fix=legacy_fix(name, available))
    if model is not None and not re.fullmatch(r"[!-~]{1,200}", model):
        raise Misuse(f"'{model[:200]}' is not a valid model id", fix="`codex debug models` lists them")
    old, path = _profile(name, available), _path(name, available)
    if not (model or old.model or old.path):
        raise Misuse(f"the new profile {name} needs a model", fix="add --model")
    if not old.path:
        model, effort = model or old.model, effort or old.effort
    text = read_text(path) or ""
    newline = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text.replace(newline, "\n"))
    document.update({key: value for key, value in (("model", model), (_EFFORT, effort)) if value})
    if (edited := document.as_string().replace("\n", newline)) != text:
        user_files.rewrite(path, edited)
    return _profile(name, available)


def remove(name: str, available: AvailableLanes) -> tuple[Profile, Path]:
    """What was removed, and its backup."""
    profile = find(name, available)
    if not profile.path:
        raise Misuse(f"{profile.name} is built in, and has no file to remove", fix="change it with `tfx profile set`")
    lanes = [lane for lane, settings in available.settings.lanes.items() if settings.profile == profile.name]
    if not profile.built_in and (users := lanes + profile.roles):
        raise Misuse(f"{profile.name} is in use by {', '.join(users)}", fix="give them another profile first")
    backup = user_files.back_up(Path(profile.path), follow_links=False)
    os.remove(profile.path)
    return profile, backup


def _names(available: AvailableLanes) -> list[str]:
    saved = sorted(path.name.removesuffix(_SUFFIX) for path in codex.home(codex_env(available)).glob(f"*{_SUFFIX}"))
    return list(dict.fromkeys([*role_table().profiles["codex"], *saved]))


def _resolved(spelling: str, available: AvailableLanes) -> str:
    """Resolve aliases as a run does, ignoring letter case."""
    name = role_table().profile_aliases.get(spelling.lower(), spelling)
    names = _names(available)
    return name if name in names else next((known for known in names if known.lower() == name.lower()), name)


def _path(name: str, available: AvailableLanes) -> Path:
    return codex.profile_path(codex_env(available), name)


def _profile(name: str, available: AvailableLanes) -> Profile:
    path, default = _path(name, available), role_table().profiles["codex"].get(name)
    saved = codex.read_config(path)
    model, effort = saved.get("model", default and default.model), saved.get(_EFFORT, default and default.effort)
    roles = [
        role.name
        for role in role_table().roles.values()
        if any(
            option.profile == name and available.settings.lanes[option.lane].cli == "codex"
            for option in candidates(role, available.settings, lane=None, nested=False)
        )
    ]
    file = str(path) if path.exists() else None
    return Profile(name, model and str(model), effort and str(effort), file, default is not None, roles)
