"""The skills on this machine."""

import re
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.skill_files import skill_folders
from tfx_plugin.hooks import staging
from tfx_plugin.install import plugin_store


@dataclass(frozen=True)
class Skill:
    name: str
    source: str
    """`project`, `user` or the name of a plugin."""
    description: str
    path: str


def listing(root: Path) -> list[Skill]:
    """Those of triflux come first, even while it is not installed as a plugin."""
    plugins = {plugin_store.PLUGIN: staging.plugin_root(staging.running_origin())} | plugin_store.installed()
    folders = {folder / "skills": plugin.partition("@")[0] for plugin, folder in plugins.items()}
    folders |= skill_folders(root)
    return [
        Skill(path.parent.name, source, _description(path), str(path))
        for folder, source in folders.items()
        for path in sorted(folder.glob("*/SKILL.md"))
        if path.is_file()
    ]


def _description(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.read(10_000).partition("\n---")[0]
    found = re.search(r"^description:[ \t]*(?:[>|][+-]?)?(.*(?:\n[ \t].*)*)", header, re.MULTILINE)
    text = " ".join(found[1].split()) if found else ""
    return text[1:-1].replace('\\"', '"') if text[:1] in "\"'" else text
