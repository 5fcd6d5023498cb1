"""Planning what `tfx setup` changes, and updating an installation.

Planning writes nothing, and once a plan has been applied the next one is empty.
"""

import json
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfx_plugin import __version__
from tfx_plugin.config import settings
from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.hooks.staging import Origin
from tfx_plugin.install import changes, claude_settings, package, plugin_store, profiles, status_line, tools, user_files
from tfx_plugin.install.changes import Plan, SetupRecord
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import claude_sandbox, paths, system
from tfx_plugin.state.errors import Misuse, TfxError

_MIN_CLAUDE_FOR_MODS = (2, 1, 287)


@dataclass(frozen=True)
class Update:
    origin: str
    before: str
    after: str
    changes: list[str]
    notices: list[str]


def plan(available: AvailableLanes, *, mods: bool = False, own_line: status_line.Choice | None = None) -> Plan:
    record = changes.load_record()
    planned = _copy_and_launchers(record)
    if not os.path.lexists(profile := settings.machine_profile_path()):
        planned.add("machine profile", f"write {shown(profile)}", lambda: record.place(profile, _machine_profile()))
    if available.binary("codex"):
        profiles.plan_missing(planned, record, available)
    claude = available.binary("claude")
    if mods and not (claude and tools.is_at_least(claude, *_MIN_CLAUDE_FOR_MODS)):
        wanted = ".".join(map(str, _MIN_CLAUDE_FOR_MODS))
        raise Misuse(f"the usage band needs Claude Code {wanted} or newer", fix="run `claude update`, or drop --mods")
    if own_line and not claude:
        raise Misuse("--status-line needs Claude Code, which is not installed", fix="install it, or drop --status-line")
    if claude:
        before = len(planned.changes)
        _plan_plugins(planned, record, claude, [plugin_store.PLUGIN, *([plugin_store.MODS] if mods else [])])
        status_line.plan_for(planned, record, own_line)
        if len(planned.changes) > before:
            user_files.require_writable(claude_settings.path())
    else:
        planned.notices.append("Claude Code is not installed, so the plugin and the HUD are left out")
    return planned


def offer_sandbox_exclusion(planned: Plan, project: Path) -> None:
    """Not a part of `plan`, since `tfx doctor --fix` must not loosen a sandbox unasked."""
    if not claude_sandbox.confines_tfx(str(project)):
        return
    where, rules = shown(claude_settings.path()), claude_settings.get(claude_sandbox.KEYS) or []
    if not isinstance(rules, list) or not isinstance(claude_settings.get(claude_sandbox.KEYS[:1]) or {}, dict):
        raise Misuse(f"{'.'.join(claude_sandbox.KEYS)} in {where} is not a list", fix="correct it, and run this again")
    user_files.require_writable(claude_settings.path())
    planned.add(
        "sandbox",
        f"let tfx run outside Claude Code's sandbox: add '{claude_sandbox.RULE}' to excludedCommands in {where}",
        # The record is read only now, after the earlier changes have saved theirs.
        lambda: changes.load_record().change_setting(claude_sandbox.KEYS, [*rules, claude_sandbox.RULE]),
    )


def plan_refresh() -> Plan:
    """Plan only what must change when the code does: the stable copy and the launchers."""
    return _copy_and_launchers(changes.load_record())


def _copy_and_launchers(record: SetupRecord) -> Plan:
    planned, origin = Plan(), staging.running_origin()

    def copy() -> None:
        record.note_missing(Path(paths.data_dir()), Path(paths.cache_dir()))
        staging.stage(origin)

    if not staging.runs_from_the_copy() and not (staging.recorded_origin() == origin and staging.is_copy_of(origin)):
        summary = f"copy triflux {__version__} from the {origin.kind} to {shown(stable_copy.folder())}"
        planned.add("stable copy", summary, copy)
    _plan_launchers(planned, record)
    return planned


def _plan_plugins(planned: Plan, record: SetupRecord, claude: str, plugins: list[str]) -> None:
    folder, where = Path(stable_copy.folder()), shown(claude_settings.path())
    ours, source = {"source": "directory", "path": str(folder)}, plugin_store.marketplace_source()
    if source and source != ours and _source_exists(source):
        planned.notices.append("the plugin keeps coming from the marketplace that you added, and updates from there")
    else:
        if source != ours:
            summary = "add the copy as the marketplace triflux" + (
                f", replacing the missing {source['path']}" if source else ""
            )
            planned.add("plugin", summary, lambda: plugin_store.add_marketplace(claude, folder, record))
        keys = plugin_store.DECLARATION
        if (declared := claude_settings.get((*keys, "source"))) != ours:
            if declared:
                planned.notices.append(
                    f"until uninstall, the copy takes the place of the marketplace triflux in {where}"
                )
            planned.add(
                "plugin", f"declare that marketplace in {where}", partial(record.change_setting, keys, {"source": ours})
            )
    for plugin in plugins:
        if plugin not in plugin_store.installed():
            planned.add("plugin", f"install {plugin}", partial(plugin_store.install, claude, plugin, record))
        if claude_settings.get(("enabledPlugins", plugin)) is not True:
            planned.add(
                "plugin",
                f"enable {plugin} in {where}",
                partial(record.change_setting, ("enabledPlugins", plugin), True),
            )


def _source_exists(source: dict[str, str]) -> bool:
    return source["source"] != "directory" or os.path.isdir(source["path"])


def _machine_profile() -> str:
    lines = [
        "# triflux reads this file and never sources it. An environment variable of the same name overrides it.",
        "TFX_MACHINE_PROFILE_VERSION=1",
        "",
        "# 1 keeps all work on this machine away from that CLI.",
        *(f"TFX_DISABLE_{cli.upper()}=0" for cli in settings.CLIS),
    ]
    return "\n".join(lines) + "\n"


def _plan_launchers(plan: Plan, record: SetupRecord) -> None:
    if system.IS_WINDOWS:  # Symbolic links need a privilege on Windows, so the copy's bin folder goes on PATH.
        return
    for launcher in sorted((staging.plugin_root(staging.running_origin()) / "bin").glob("tfx*")):
        if launcher.suffix == ".cmd":
            continue
        # Scripts written for the Node triflux look for tfx-route.sh there.
        folder = Path(paths.claude_dir(), "scripts") if launcher.suffix == ".sh" else _commands_folder()
        link, target = folder / launcher.name, Path(stable_copy.folder(), "bin", launcher.name)
        if (link.is_symlink() and link.readlink() == target) or _file_contains(link, b"from tfx_plugin."):
            continue  # Already linked, or the wheel's own command, which pip or pipx manages.
        if link.is_dir() and not link.is_symlink():
            raise Misuse(f"{link} is a folder", fix="move it away, and run this again")
        displaced = ", and keep a backup of what is there" if os.path.lexists(link) else ""
        plan.add("launchers", f"link {shown(link)}{displaced}", partial(record.place, link, target))


def path_problem() -> tuple[str, str] | None:
    """Why typing `tfx` would not start ours, and the fix."""
    folder = _commands_folder()
    found = shutil.which("tfx")
    if found and Path(found).parent != folder and not _file_contains(Path(found), b"tfx_plugin"):
        return f"another tfx comes first on PATH: {found}", f"remove it, or put {shown(folder)} before it on PATH"
    if not found and str(folder) not in map(os.path.normpath, os.get_exec_path()):
        export = 'add to your shell\'s profile: export PATH="$HOME/.local/bin:$PATH"'
        return f"{shown(folder)} is not on PATH", "add it to your account's Path" if system.IS_WINDOWS else export
    return None


def _commands_folder() -> Path:
    return Path(stable_copy.folder(), "bin") if system.IS_WINDOWS else Path.home() / ".local/bin"


def _file_contains(path: Path, words: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return words in file.read(4096)
    except OSError:
        return False


def update(available: AvailableLanes) -> Update:
    origin = staging.recorded_origin() or staging.running_origin()
    before = stable_copy.record().get("version", __version__)
    notices: list[str] = []
    claude, source = available.binary("claude"), plugin_store.marketplace_source()
    if claude and source and source["source"] != "directory":
        plugin_store.update(claude)
    origin = plugin_store.current_location(origin)
    if not (origin.path / "tfx_plugin").is_dir():
        fix = "get triflux again, and run `tfx setup` from there"
        raise TfxError(f"the {origin.kind} that triflux came from is no longer at {origin.path}", fix=fix)
    if origin.kind != "marketplace":
        notices += _pull(origin.path) if origin.kind == "clone" else _upgrade(origin)
    # The new version refreshes the copy, because only it knows which files it needs.
    tfx = _tfx_command(origin)
    changes = []
    if stable_copy.record():
        refreshed = json.loads(tools.run(*tfx, "setup", "--refresh", "--yes", "--json"))
        changes = [change["summary"] for change in refreshed["changes"]]
    after = json.loads(tools.run(*tfx, "version", "--json"))["triflux"]
    return Update(origin.kind, before, after, changes, notices)


def _pull(clone: Path) -> list[str]:
    try:
        tools.run("git", f"--git-dir={clone / '.git'}", "rev-parse", "@{upstream}")
    except TfxError:
        return [f"{shown(clone)} follows no remote branch, so nothing was fetched"]
    tools.run("git", "-C", str(clone), "pull", "--ff-only")
    return []


def _upgrade(wheel: Origin) -> list[str]:
    if not (manager := package.manager_of(wheel)):
        return ["nothing was fetched: upgrade the package the way that you installed it, then run `tfx update` again"]
    notices = _pull(clone) if (clone := package.clone_of(wheel)) else []
    tools.run(*manager.upgrade)
    return notices


def _tfx_command(origin: Origin) -> list[str]:
    if origin.kind == "wheel":
        return [origin.python, "-I", "-c", "from tfx_plugin.cli.main import main; main()"]
    return [str(origin.path / "bin/tfx")]
