"""What `tfx uninstall` would put back or remove."""

import contextlib
import shutil
from functools import partial
from pathlib import Path

from tfx_plugin.install import claude_settings, mcp, plugin_store, status_line
from tfx_plugin.install import ledger as ledgers
from tfx_plugin.install.changes import Plan
from tfx_plugin.install.ledger import Ledger
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.roster import Roster
from tfx_plugin.session import stable_copy
from tfx_plugin.state import paths, watchlist
from tfx_plugin.state.errors import StillRunning


def plan(roster: Roster, *, purge: bool) -> Plan:
    if running := [entry["id"] for entry in watchlist.running()]:
        raise StillRunning(f"run {running[0]} is still running", fix=f"wait for it, or `tfx cancel {running[0]}`")
    steps, ledger = Plan(), ledgers.load()
    _plan_settings(steps, ledger)
    _plan_plugins(steps, ledger, roster.binary("claude"))
    if servers := mcp.remove_managed(dry_run=True):
        steps.add("MCP", f"remove {', '.join(servers)}", lambda: mcp.remove_managed(dry_run=False))
    _plan_files(steps, ledger)
    # Last, because this very program may be running from there.
    for folder in (paths.cache_dir(), paths.data_dir()):
        if Path(folder).exists():
            steps.add("own files", f"delete {shown(folder)}", partial(shutil.rmtree, folder))
    history = Path(paths.state_dir(), "runs")
    has_history = history.is_dir() and any(history.iterdir())
    if has_history and not purge:
        steps.notices.append(f"your run history stays in {shown(paths.state_dir())}; --purge deletes it")
    forget = partial(_forget, ledger, everything=purge or not has_history)
    if has_history and purge:
        steps.add("own files", f"delete the run history in {shown(paths.state_dir())}", forget)
    elif steps.changes or ledgers.path().exists():
        steps.add("own files", "delete the record of setup", forget)
    return steps


def _plan_settings(steps: Plan, ledger: Ledger) -> None:
    status_line.claim(ledger)
    if ledger.settings:
        steps.add("settings", f"take triflux out of {shown(claude_settings.path())}", ledger.restore_settings)


def _plan_plugins(steps: Plan, ledger: Ledger, claude: str | None) -> None:
    source = plugin_store.marketplace_source() or {}
    from_the_copy = source.get("path") == stable_copy.folder()
    present = [plugin for plugin in (plugin_store.MODS, plugin_store.PLUGIN) if plugin in plugin_store.installed()]
    leaving = [plugin for plugin in present if from_the_copy or plugin in ledger.plugins] if claude else []
    for plugin in present:
        if claude and plugin in leaving:
            steps.add("plugin", f"uninstall {plugin}", partial(plugin_store.uninstall, claude, plugin))
        else:
            steps.notices.append(f"{plugin} stays installed; `claude plugin uninstall {plugin}` removes it")
    if claude and from_the_copy:
        steps.add("plugin", "remove the marketplace triflux", partial(plugin_store.remove_marketplace, claude, ledger))


def _plan_files(steps: Plan, ledger: Ledger) -> None:
    for name, entry in ledger.placed.items():
        path, backup = Path(name), entry["backup"]
        if not ledger.is_untouched(path):
            earlier = f"; what setup found there is in {shown(backup)}" if backup else ""
            steps.notices.append(f"{shown(path)} stays, as it has changed since setup{earlier}")
        elif backup or ledgers.fingerprint(path):
            summary = f"put back the earlier {shown(path)}" if backup else f"remove {shown(path)}"
            steps.add("files", summary, partial(ledger.take_back, path))


def _forget(ledger: Ledger, *, everything: bool) -> None:
    """Backups that were not put back are the user's, and stay."""
    state = Path(paths.state_dir())
    ledgers.path().unlink(missing_ok=True)
    for path in list(state.iterdir()) if everything else []:
        if not path.is_dir() or path.is_symlink():
            path.unlink()
        elif path.name != "backups":
            shutil.rmtree(path)
    for folder in (*state.glob("backups/*"), state / "backups"):
        with contextlib.suppress(OSError):
            folder.rmdir()
    with contextlib.suppress(OSError):
        state.rmdir()
    ledger.remove_empty_folders()
