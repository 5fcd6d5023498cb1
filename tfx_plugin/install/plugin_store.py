"""Claude Code's store of plugins and marketplaces."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from tfx_plugin.hooks.staging import Origin
from tfx_plugin.install import tools
from tfx_plugin.install.changes import SetupRecord
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import TfxError

MARKETPLACE = "triflux"
PLUGIN = "triflux@triflux"
MODS = "triflux-mods@triflux"
DECLARATION = ("extraKnownMarketplaces", MARKETPLACE)
_MARKETPLACES, _PLUGINS = "known_marketplaces.json", "installed_plugins.json"


def marketplace_source() -> dict[str, Any] | None:
    source = files.field(_read(_MARKETPLACES), MARKETPLACE, "source")
    return source if isinstance(source, dict) else None


def installed() -> dict[str, Path]:
    """Each plugin's folder by its id. One from a marketplace that is a folder runs there, and not from the cache."""
    roots = {
        plugin: Path(entry["installPath"])
        for plugin, entries in _read(_PLUGINS).get("plugins", {}).items()
        for entry in entries
        if files.field(entry, "scope") == "user"
    }
    if PLUGIN in roots and (source := marketplace_source()) and source["source"] == "directory":
        roots[PLUGIN] = Path(source["path"])
    return roots


def current_location(origin: Origin) -> Origin:
    """A marketplace's plugin moves to a new folder with each version."""
    return origin._replace(path=installed().get(PLUGIN, origin.path)) if origin.kind == "marketplace" else origin


def add_marketplace(claude: str, folder: Path, record: SetupRecord) -> None:
    record.note_missing(*(_path(name) for name in (_MARKETPLACES, _PLUGINS, "cache", "data", "marketplaces")))
    _run(claude, "marketplace", "add", str(folder))


def install(claude: str, plugin: str, record: SetupRecord) -> None:
    record.plugins = list(dict.fromkeys([*record.plugins, plugin]))
    record.save()
    _run(claude, "install", plugin)
    if plugin not in installed():
        raise TfxError(
            f"this Claude Code did not install {plugin}", fix="run `claude update`, then run this command again"
        )


def uninstall(claude: str, plugin: str) -> None:
    _run(claude, "uninstall", plugin)
    # Claude Code would keep its copy for some days.
    shutil.rmtree(_path("cache") / MARKETPLACE / plugin.partition("@")[0], ignore_errors=True)


def remove_marketplace(claude: str, record: SetupRecord) -> None:
    _run(claude, "marketplace", "remove", MARKETPLACE)
    shutil.rmtree(_path("cache") / MARKETPLACE, ignore_errors=True)
    for name, entries in ((_MARKETPLACES, _read(_MARKETPLACES)), (_PLUGINS, _read(_PLUGINS).get("plugins"))):
        if str(_path(name)) in record.created and not entries:
            _path(name).unlink(missing_ok=True)


def update(claude: str) -> None:
    """Update with the user's real settings, which may name a proxy. `plugin update` alone misses a new version."""
    tools.run(claude, "plugin", "marketplace", "update", MARKETPLACE)
    for plugin in (PLUGIN, MODS):
        if plugin in installed():
            tools.run(claude, "plugin", "update", plugin)


def _run(claude: str, *args: str) -> None:
    # These commands reformat settings.json and write to .claude.json, so they get the real store and scratch settings.
    with tempfile.TemporaryDirectory() as scratch:
        elsewhere = {"CLAUDE_CONFIG_DIR": scratch, "CLAUDE_CODE_PLUGIN_CACHE_DIR": paths.claude_plugins_dir()}
        tools.run(claude, "plugin", *args, env=elsewhere, cwd=scratch)


def _path(name: str) -> Path:
    return Path(paths.claude_plugins_dir(), name)


def _read(name: str) -> dict[str, Any]:
    return files.read_json(str(_path(name)))
