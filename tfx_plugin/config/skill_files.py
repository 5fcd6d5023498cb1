"""Finding the SKILL.md that `--skill` names."""

import glob
from pathlib import Path

from tfx_plugin.config.text import read_text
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


def _places(name: str, root: Path) -> list[Path]:
    if "/" in name or name.lower().endswith(".md"):
        return [Path(name).expanduser(), Path(name, "SKILL.md").expanduser()]
    plugin, _, skill = name.rpartition(":")
    claude = Path(paths.claude_dir())
    owners = [root / ".claude", root / ".agents", claude, Path.home() / ".agents", Path.home() / ".codex"]
    own = [] if plugin else [owner / "skills" / skill / "SKILL.md" for owner in owners]
    pattern = f"plugins/cache/*/{glob.escape(plugin) or '*'}/*/skills/{glob.escape(skill)}/SKILL.md"
    return own + sorted(claude.glob(pattern), key=lambda path: path.stat().st_mtime, reverse=True)
