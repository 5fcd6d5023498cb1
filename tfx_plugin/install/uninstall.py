"""Planning what `tfx uninstall` restores or removes."""

import contextlib
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.install import changes, claude_settings, mcp, package, plugin_store, status_line
from tfx_plugin.install.changes import Plan, SetupRecord
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Branch
from tfx_plugin.state import locks, paths, watchlist
from tfx_plugin.state.errors import StillRunning, TfxError

RunCleanup = Callable[[bool], list[Branch]]
"""Removes the runs that have no unmerged work (unless passed True, for a dry run), and returns the other runs'
branches.
"""

_INTERNAL_FILES = (
    *("*.lock", "setup.json", "mcp-managed.json", "own-status-line.json"),
    *("hook-settings.json", "hook-errors.log", "bugs.log", "hub", "typed", "valid"),
)
# Anything else in the state folder is run history. These two may hold the only copy of the user's work.
_NEVER_PURGED = {"backups", "worktrees"}


def plan(available: AvailableLanes, clean_up: RunCleanup | None) -> Plan:
    """Plan the uninstall. If `clean_up` is given, the run history is deleted too."""
    if running := [entry["id"] for entry in watchlist.running()]:
        raise StillRunning(f"run {running[0]} is still running", fix=f"wait for it, or `tfx cancel {running[0]}`")
    if locks.is_held(paths.hub_lock()):
        raise StillRunning("the hub is still running", fix="run `tfx hub stop`")
    if locks.is_held(paths.fleet_server_lock()):
        raise StillRunning("the fleet's server is still running", fix="run `tfx fleet down`")
    planned, record = Plan(), changes.load_record()
    claude = available.binary("claude")
    from_the_copy = (plugin_store.marketplace_source() or {}).get("path") == stable_copy.folder()
    present = [plugin for plugin in (plugin_store.MODS, plugin_store.PLUGIN) if plugin in plugin_store.installed()]
    leaving = [plugin for plugin in present if from_the_copy or plugin in record.plugins]
    _plan_settings(planned, record, leaving)
    for plugin in present:
        if claude and plugin in leaving:
            planned.add("plugin", f"uninstall {plugin}", partial(plugin_store.uninstall, claude, plugin))
        else:
            planned.notices.append(f"{plugin} stays installed; `claude plugin uninstall {plugin}` removes it")
    if claude and from_the_copy:
        planned.add(
            "plugin", "remove the marketplace triflux", partial(plugin_store.remove_marketplace, claude, record)
        )
    if servers := mcp.remove_managed(dry_run=True):
        planned.add("MCP", f"remove {', '.join(servers)}", lambda: mcp.remove_managed(dry_run=False))
    _plan_files(planned, record)
    _plan_history(planned, clean_up)
    origin = staging.recorded_origin() or staging.running_origin()
    if origin.kind == "wheel" and (origin.path / "tfx_plugin").is_dir():
        manager = package.manager_of(origin)
        command = manager.uninstall if manager else "pip uninstall triflux"
        planned.notices.append(f"the `tfx` command stays installed; `{command}` removes it")
    # Last, because this very program may be running from there.
    for folder in (paths.cache_dir(), paths.data_dir()):
        if Path(folder).exists():
            planned.add("own files", f"delete {shown(folder)}", partial(shutil.rmtree, folder))
    if planned.changes or changes.record_path().exists():
        planned.add("own files", "delete the record of setup", partial(_delete_record, record))
    return planned


def _plan_settings(planned: Plan, record: SetupRecord, leaving: list[str]) -> None:
    """Plan to restore the settings. An entry for something being removed goes even if the user has edited it."""
    where, line = shown(claude_settings.path()), claude_settings.get(status_line.KEYS)
    if status_line.is_ours(line):
        record.claim(status_line.KEYS)
    elif status_line.calls_the_hud(line):
        planned.notices.append(f"your status line in {where} calls the HUD, which is being removed; delete that call")
    if claude_settings.get((*plugin_store.DECLARATION, "source", "path")) == stable_copy.folder():
        record.claim(plugin_store.DECLARATION)
    for plugin in leaving:
        record.claim(("enabledPlugins", plugin))
    if record.settings:
        planned.add("settings", f"take triflux out of {where}", record.restore_settings)


def _plan_files(planned: Plan, record: SetupRecord) -> None:
    for name, entry in record.placed.items():
        path, backup = Path(name), entry["backup"]
        if not record.is_unchanged(path):
            earlier = f"; what setup found there is in {shown(backup)}" if backup else ""
            planned.notices.append(f"{shown(path)} stays, as it has changed since setup{earlier}")
        elif backup or changes.fingerprint(path):
            summary = f"put back the earlier {shown(path)}" if backup else f"remove {shown(path)}"
            planned.add("files", summary, partial(record.restore, path))


def _delete_record(record: SetupRecord) -> None:
    _delete_internal_files()
    record.remove_empty_folders()


def _plan_history(plan: Plan, clean_up: RunCleanup | None) -> None:
    """Plan to delete the run history if `clean_up` is given, and otherwise say that it is kept."""
    where = shown(paths.state_dir())
    if _history() and not clean_up:
        plan.notices.append(f"your run history stays in {where}, as --purge was not given")
    elif _history() and clean_up:
        plan.add("history", f"delete the run history in {where}", lambda: _purge(clean_up))
        plan.notices += [
            f"{shown(branch.worktree)} stays, as its branch {branch.name} holds unmerged work"
            for branch in _unmerged(clean_up, dry_run=True)
        ]


def _delete_internal_files() -> None:
    """Delete triflux's internal files, and the state folder too if that leaves it empty."""
    state = Path(paths.state_dir())
    for path in _internal_files():
        _delete(path)
    for folder in (*state.glob("backups/*"), *(state / name for name in _NEVER_PURGED), state):
        with contextlib.suppress(OSError):
            folder.rmdir()


def _internal_files() -> set[Path]:
    state = Path(paths.state_dir())
    # Merely asking for the runs makes an empty store.
    patterns = _INTERNAL_FILES if (state / "runs").exists() else (*_INTERNAL_FILES, "runs.db*")
    return {path for pattern in patterns for path in state.glob(pattern)}


def _history() -> set[Path]:
    return {path for path in Path(paths.state_dir()).glob("*") if path.name not in _NEVER_PURGED} - _internal_files()


def _purge(clean_up: RunCleanup) -> None:
    _unmerged(clean_up, dry_run=False)
    for path in _history():
        _delete(path)


def _unmerged(clean_up: RunCleanup, *, dry_run: bool) -> list[Branch]:
    try:
        return clean_up(dry_run)
    except TfxError:
        return []  # The run store is damaged, so no worktree is known to be merged, and all stay.


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
