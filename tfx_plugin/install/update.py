"""Fetching the latest triflux the way that this one came, and having it refresh the stable copy."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin import __version__
from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.hooks.staging import Origin
from tfx_plugin.install import plugin_store, programs
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.errors import TfxError

# The file by which each tool marks an environment of its own, and how it upgrades that.
_UPGRADES = {"pipx_metadata.json": ("pipx", "upgrade"), "uv-receipt.toml": ("uv", "tool", "upgrade")}


@dataclass(frozen=True)
class Update:
    origin: str
    before: str
    after: str
    changes: list[str]
    notices: list[str]


def update(available: AvailableLanes) -> Update:
    origin = staging.recorded_origin() or staging.running_origin()
    before = stable_copy.record().get("version", __version__)
    notices: list[str] = []
    claude, source = available.binary("claude"), plugin_store.marketplace_source()
    if claude and source and source["source"] != "directory":
        plugin_store.update(claude)
    origin = plugin_store.as_it_is_now(origin)
    if not (origin.path / "tfx_plugin").is_dir():
        fix = "get triflux again, and run `tfx setup` from there"
        raise TfxError(f"the {origin.kind} that triflux came from is no longer at {origin.path}", fix=fix)
    if origin.kind != "marketplace":
        notices += _pull(origin.path) if origin.kind == "clone" else _upgrade(origin)
    # The new code knows what the new copy needs.
    tfx = _command(origin)
    changes = []
    if stable_copy.record():
        refreshed = json.loads(programs.run(*tfx, "setup", "--refresh", "--yes", "--json"))
        changes = [change["summary"] for change in refreshed["changes"]]
    after = json.loads(programs.run(*tfx, "version", "--json"))["triflux"]
    return Update(origin.kind, before, after, changes, notices)


def _pull(clone: Path) -> list[str]:
    try:
        programs.run("git", f"--git-dir={clone / '.git'}", "rev-parse", "@{upstream}")
    except TfxError:
        return [f"{shown(clone)} follows no remote branch, so nothing was fetched"]
    programs.run("git", "-C", str(clone), "pull", "--ff-only")
    return []


def _upgrade(wheel: Origin) -> list[str]:
    for marker, (tool, *verb) in _UPGRADES.items():
        if (Path(wheel.python).parents[1] / marker).exists() and shutil.which(tool):
            programs.run(tool, *verb, "triflux")
            return []
    return ["nothing was fetched: upgrade the package the way that you installed it, then run `tfx update` again"]


def _command(origin: Origin) -> list[str]:
    if origin.kind == "wheel":
        return [origin.python, "-I", "-c", "from tfx_plugin.cli.main import main; main()"]
    return [str(origin.path / "bin/tfx")]
