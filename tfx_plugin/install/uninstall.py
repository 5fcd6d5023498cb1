"""What `tfx uninstall` would put back or remove."""

import shutil
from functools import partial
from pathlib import Path

from tfx_plugin.hooks import stable_copy
from tfx_plugin.install import claude_settings, mcp, plugin_store, state_folder, status_line
from tfx_plugin.install import ledger as ledgers
from tfx_plugin.install.changes import Plan
from tfx_plugin.install.ledger import Ledger
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import locks, paths, watchlist
from tfx_plugin.state.errors import StillRunning


def plan(available: AvailableLanes, sweep: state_folder.Sweep | None) -> Plan:
    """With a sweep, the run history goes too."""
    if running := [entry["id"] for entry in watchlist.running()]:
        raise StillRunning(f"run {running[0]} is still running", fix=f"wait for it, or `tfx cancel {running[0]}`")
    if locks.is_held(paths.hub_lock()):
        raise StillRunning("the hub is still running", fix="run `tfx hub stop`")
    if locks.is_held(paths.fleet_server_lock()):
        raise StillRunning("the fleet's server is still running", fix="run `tfx fleet down`")
    steps, ledger = Plan(), ledgers.load()
    claude = available.binary("claude")
    from_the_copy = (plugin_store.marketplace_source() or {}).get("path") == stable_copy.folder()
    present = [plugin for plugin in (plugin_store.MODS, plugin_store.PLUGIN) if plugin in plugin_store.installed()]
    leaving = [plugin for plugin in present if from_the_copy or plugin in ledger.plugins]
    _plan_settings(steps, ledger, leaving)
    for plugin in present:
        if claude and plugin in leaving:
            steps.add("plugin", f"uninstall {plugin}", partial(plugin_store.uninstall, claude, plugin))
        else:
            steps.notices.append(f"{plugin} stays installed; `claude plugin uninstall {plugin}` removes it")
    if claude and from_the_copy:
        steps.add("plugin", "remove the marketplace triflux", partial(plugin_store.remove_marketplace, claude, ledger))
    if servers := mcp.remove_managed(dry_run=True):
        steps.add("MCP", f"remove {', '.join(servers)}", lambda: mcp.remove_managed(dry_run=False))
    _plan_files(steps, ledger)
    state_folder.plan_history(steps, sweep)
    # Last, because this very program may be running from there.
    for folder in (paths.cache_dir(), paths.data_dir()):
        if Path(folder).exists():
            steps.add("own files", f"delete {shown(folder)}", partial(shutil.rmtree, folder))
    if steps.changes or ledgers.path().exists():
        steps.add("own files", "delete the record of setup", partial(_forget, ledger))
    return steps


def _plan_settings(steps: Plan, ledger: Ledger, leaving: list[str]) -> None:
    """An entry for something that is about to go is taken out even if the user has tuned it."""
    where, line = shown(claude_settings.path()), claude_settings.get(status_line.KEYS)
    if status_line.is_ours(line):
        ledger.claim(status_line.KEYS)
    elif status_line.calls_the_hud(line):
        steps.notices.append(f"your status line in {where} calls the HUD, which goes; take that part out")
    if claude_settings.get((*plugin_store.DECLARATION, "source", "path")) == stable_copy.folder():
        ledger.claim(plugin_store.DECLARATION)
    for plugin in leaving:
        ledger.claim(("enabledPlugins", plugin))
    if ledger.settings:
        steps.add("settings", f"take triflux out of {where}", ledger.restore_settings)


def _plan_files(steps: Plan, ledger: Ledger) -> None:
    for name, entry in ledger.placed.items():
        path, backup = Path(name), entry["backup"]
        if not ledger.is_untouched(path):
            earlier = f"; what setup found there is in {shown(backup)}" if backup else ""
            steps.notices.append(f"{shown(path)} stays, as it has changed since setup{earlier}")
        elif backup or ledgers.fingerprint(path):
            summary = f"put back the earlier {shown(path)}" if backup else f"remove {shown(path)}"
            steps.add("files", summary, partial(ledger.take_back, path))


def _forget(ledger: Ledger) -> None:
    state_folder.clear_bookkeeping()
    ledger.remove_empty_folders()
