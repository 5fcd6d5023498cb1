"""Finding the SKILL.md that `--skill` names."""

import glob
import os
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse


def read_skill(name: str, root: Path) -> str:
    """A skill's text, by its name (`tdd`, `plugin:tdd`) or by a path to its file or folder."""
    for path in _places(name, root):
        if path.is_file() and (text := read_text(path)) is not None:
            return text
    raise Misuse(
        f"there is no skill '{name}' in this project, your home folder or an installed plugin",
        fix="check the name, or pass the path of its SKILL.md",
    )


def skill_folders(root: Path) -> dict[Path, str]:
    """Where skills are kept outside plugins, and whose they are, the project's first."""
    project = {root / owner / "skills": "project" for owner in (".claude", ".agents")}
    return project | {Path.home() / owner / "skills": "user" for owner in (paths.claude_dir(), ".agents", ".codex")}


def _places(name: str, root: Path) -> list[Path]:
    if "/" in name or name.lower().endswith(".md"):
        return [Path(os.path.expanduser(name), *inside) for inside in ((), ("SKILL.md",))]
    plugin, _, skill = name.rpartition(":")
    claude = Path(paths.claude_dir())
    own = [] if plugin else [folder / skill / "SKILL.md" for folder in skill_folders(root)]
    pattern = f"plugins/cache/*/{glob.escape(plugin) or '*'}/*/skills/{glob.escape(skill)}/SKILL.md"
    return own + sorted(claude.glob(pattern), key=lambda path: path.stat().st_mtime, reverse=True)
