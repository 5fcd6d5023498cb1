"""What `tfx setup` would change on this machine. Planning writes nothing; a second plan is empty."""

import os
from functools import partial
from pathlib import Path

from tfx_plugin import __version__
from tfx_plugin.config import settings
from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.install import claude_settings, launchers, plugin_store, profiles, programs, status_line, user_files
from tfx_plugin.install import ledger as ledgers
from tfx_plugin.install.changes import Plan
from tfx_plugin.install.ledger import Ledger
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

_MODS_NEED = (2, 1, 287)


def plan(available: AvailableLanes, *, mods: bool = False, own_line: status_line.Choice | None = None) -> Plan:
    ledger = ledgers.load()
    steps = _copy_and_launchers(ledger)
    if not os.path.lexists(profile := settings.machine_profile_path()):
        steps.add("machine profile", f"write {shown(profile)}", lambda: ledger.place(profile, _machine_profile()))
    if available.binary("codex"):
        profiles.plan_missing(steps, ledger, available)
    claude = available.binary("claude")
    if mods and not (claude and programs.is_at_least(claude, *_MODS_NEED)):
        wanted = ".".join(map(str, _MODS_NEED))
        raise Misuse(f"the usage band needs Claude Code {wanted} or newer", fix="run `claude update`, or drop --mods")
    if claude:
        before = len(steps.changes)
        _plan_plugins(steps, ledger, claude, [plugin_store.PLUGIN, *([plugin_store.MODS] if mods else [])])
        status_line.plan_for(steps, ledger, own_line)
        if len(steps.changes) > before:
            user_files.require_writable(claude_settings.path())
    else:
        steps.notices.append("Claude Code is not installed, so the plugin and the HUD are left out")
    return steps


def plan_refresh() -> Plan:
    """Only what has to follow the code."""
    return _copy_and_launchers(ledgers.load())


def _copy_and_launchers(ledger: Ledger) -> Plan:
    steps, origin = Plan(), staging.running_origin()

    def copy() -> None:
        ledger.note_absent(Path(paths.data_dir()), Path(paths.cache_dir()))
        staging.stage(origin)

    if not staging.runs_from_the_copy() and not (staging.recorded_origin() == origin and staging.is_copy_of(origin)):
        summary = f"copy triflux {__version__} from the {origin.kind} to {shown(stable_copy.folder())}"
        steps.add("stable copy", summary, copy)
    launchers.plan_for(steps, ledger)
    return steps


def _plan_plugins(steps: Plan, ledger: Ledger, claude: str, plugins: list[str]) -> None:
    folder, where = Path(stable_copy.folder()), shown(claude_settings.path())
    ours, source = {"source": "directory", "path": str(folder)}, plugin_store.marketplace_source()
    if source and source != ours and _is_there(source):
        steps.notices.append("the plugin keeps coming from the marketplace that you added, and updates from there")
    else:
        if source != ours:
            summary = "add the copy as the marketplace triflux" + (f", for the lost {source['path']}" if source else "")
            steps.add("plugin", summary, lambda: plugin_store.add_marketplace(claude, folder, ledger))
        keys = plugin_store.DECLARATION
        if (declared := claude_settings.get((*keys, "source"))) != ours:
            if declared:
                steps.notices.append(f"until uninstall, the copy takes the place of the marketplace triflux in {where}")
            steps.add(
                "plugin", f"declare that marketplace in {where}", partial(ledger.change_setting, keys, {"source": ours})
            )
    for plugin in plugins:
        if plugin not in plugin_store.installed():
            steps.add("plugin", f"install {plugin}", partial(plugin_store.install, claude, plugin, ledger))
        if claude_settings.get(("enabledPlugins", plugin)) is not True:
            steps.add(
                "plugin",
                f"enable {plugin} in {where}",
                partial(ledger.change_setting, ("enabledPlugins", plugin), True),
            )


def _is_there(source: dict[str, str]) -> bool:
    return source["source"] != "directory" or os.path.isdir(source["path"])


def _machine_profile() -> str:
    lines = [
        "# triflux reads this file and never sources it. A variable of the same name beats it.",
        "TFX_MACHINE_PROFILE_VERSION=1",
        "",
        "# 1 keeps all work on this machine away from that CLI.",
        *(f"TFX_DISABLE_{cli.upper()}=0" for cli in settings.CLIS),
    ]
    return "\n".join(lines) + "\n"
