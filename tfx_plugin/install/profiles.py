"""Codex's profile files, which give roles their model and effort."""

import os
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.install import user_files
from tfx_plugin.install.changes import Plan
from tfx_plugin.install.ledger import Ledger
from tfx_plugin.install.user_files import shown
from tfx_plugin.lanes import codex_config
from tfx_plugin.routing.choice import candidates
from tfx_plugin.routing.roles import role_table, unknown_name
from tfx_plugin.runs import environment
from tfx_plugin.runs.roster import Roster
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


def codex_env(roster: Roster) -> dict[str, str]:
    return environment.inherited() | dict(roster.settings.lanes["codex"].env)


def listing(roster: Roster) -> list[Profile]:
    return [_profile(name, roster) for name in _names(roster)]


def find(name: str, roster: Roster) -> Profile:
    name = _resolved(name, roster)
    if name not in _names(roster):
        raise unknown_name("profile", name, _names(roster))
    return _profile(name, roster)


def legacy_names(roster: Roster) -> list[str]:
    """The [profiles.NAME] tables of config.toml. Codex refuses to start with such a name."""
    tables = codex_config.read(codex_config.config_path(codex_env(roster))).get("profiles")
    return list(tables) if isinstance(tables, dict) else []


def legacy_fix(name: str, roster: Roster) -> str:
    config = shown(codex_config.config_path(codex_env(roster)))
    return f"move the lines of [profiles.{name}] from {config} to {shown(_path(name, roster))}, without that header"


def plan_missing(plan: Plan, ledger: Ledger, roster: Roster) -> None:
    legacy = legacy_names(roster)
    for name, default in role_table().profiles["codex"].items():
        if name in legacy:
            plan.notices.append(f"the Codex profile {name} is in the old form: {legacy_fix(name, roster)}")
        elif not os.path.lexists(path := _path(name, roster)):
            text = f'model = "{default.model}"\n{_EFFORT} = "{default.effort}"\n'
            plan.add("Codex profiles", f"write {shown(path)}", partial(ledger.place, path, text))


def set_values(name: str, model: str | None, effort: str | None, roster: Roster) -> Profile:
    import tomlkit

    name = _resolved(name, roster)
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}", name):
        raise Misuse(f"'{name}' cannot name a Codex profile", fix="use letters, digits, _ and -")
    if name in legacy_names(roster):
        raise Misuse(f"the Codex profile {name} is in the old form", fix=legacy_fix(name, roster))
    if model is not None and not re.fullmatch(r"[!-~]{1,200}", model):
        raise Misuse(f"'{model[:200]}' is no model's id", fix="`codex debug models` lists them")
    old, path = _profile(name, roster), _path(name, roster)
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
    return _profile(name, roster)


def remove(name: str, roster: Roster) -> tuple[Profile, Path]:
    """What was removed, and its backup."""
    profile = find(name, roster)
    if not profile.path:
        raise Misuse(f"{profile.name} is built in, and has no file to remove", fix="change it with `tfx profile set`")
    lanes = [lane for lane, settings in roster.settings.lanes.items() if settings.profile == profile.name]
    if not profile.built_in and (users := lanes + profile.roles):
        raise Misuse(f"{profile.name} is in use by {', '.join(users)}", fix="give them another profile first")
    backup = user_files.back_up(Path(profile.path), follow_links=False)
    os.remove(profile.path)
    return profile, backup


def _names(roster: Roster) -> list[str]:
    saved = sorted(path.name.removesuffix(_SUFFIX) for path in codex_config.home(codex_env(roster)).glob(f"*{_SUFFIX}"))
    return list(dict.fromkeys([*role_table().profiles["codex"], *saved]))


def _resolved(spelling: str, roster: Roster) -> str:
    """As a run reads the name, and in whatever letter case."""
    name = role_table().profile_aliases.get(spelling.lower(), spelling)
    names = _names(roster)
    return name if name in names else next((known for known in names if known.lower() == name.lower()), name)


def _path(name: str, roster: Roster) -> Path:
    return codex_config.profile_path(codex_env(roster), name)


def _profile(name: str, roster: Roster) -> Profile:
    path, default = _path(name, roster), role_table().profiles["codex"].get(name)
    saved = codex_config.read(path)
    model, effort = saved.get("model", default and default.model), saved.get(_EFFORT, default and default.effort)
    roles = [
        role.name
        for role in role_table().roles.values()
        if any(
            option.profile == name and roster.settings.lanes[option.lane].cli == "codex"
            for option in candidates(role, roster.settings, lane=None, nested=False)
        )
    ]
    file = str(path) if path.exists() else None
    return Profile(name, model and str(model), effort and str(effort), file, default is not None, roles)
