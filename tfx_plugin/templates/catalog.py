"""The skills, rendered from catalog.toml and their templates."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.templates.render import render

# Claude Code puts the plugin's bin/ on PATH. A path would hold the version, so no permission rule would outlive an
# update, and `excludedCommands` would not match it.
TFX = "tfx"


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    hint: str
    about: str = ""
    verbs: Sequence[str] = ()
    runs_typed_text: bool = False
    typed_only: bool = False
    runs: str = ""
    """The words after `tfx`, for a skill that shares its template."""
    template: str = "_work"


def catalog() -> list[Skill]:
    entries = tomllib.loads(Path(__file__).with_name("catalog.toml").read_text(encoding="utf-8"))
    return [Skill(name, **fields) for name, fields in entries.items()]


def skill_files(facts: Mapping[str, object]) -> dict[str, str]:
    """Each skill's text by its path in the plugin. `facts` are what templates may cite from higher floors."""
    return {
        f"skills/{skill.name}/SKILL.md": render(
            f"skills/{skill.template if skill.runs else skill.name}", skill=skill, tfx=TFX, **facts
        )
        for skill in catalog()
    }
