"""Narrowing the user's Codex permission profile to one job: its denials stay, and its grants shrink to the job's."""

import glob
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.lanes import ANOTHER_LANE, LaneJob
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field

_WORKSPACE = ":workspace_roots"
_TEMP = (":slash_tmp", ":tmpdir")
_DEPTH = "glob_scan_max_depth"
_NETWORK_LIMITS = ("domains", "mode", "allow_local_binding", "allow_upstream_proxy")
_STRICTNESS = ("write", "read", "deny")


@dataclass(frozen=True)
class Narrowed:
    filesystem: dict[str, Any]
    workspace: dict[str, str]
    """By path from the job's folder."""
    network: dict[str, Any]
    writable: list[Path]
    """What the user's own profile lets Codex write, and `filesystem` only lets it read."""


@dataclass(frozen=True)
class _Profile:
    """A profile with all that it extends."""

    entries: dict[tuple[str, str], str]
    """Access by (base, path below it). The base is a special name, such as `:tmpdir`, or empty for an absolute path."""
    roots: list[Path]
    network: dict[str, Any]
    depth: int | None


def narrow(
    task: LaneJob,
    trees: Sequence[Path],
    usual: Mapping[str, str],
    settings: Mapping[str, Any],
    user: Mapping[str, Any],
    every_layer: Mapping[str, Any],
) -> Narrowed:
    """`usual` is the job's filesystem without a profile, and `settings` what the bare CLI goes by.

    A project cannot lift a denial of the `user`, and its own denials count even if it is not trusted.
    """
    active, *others = (_resolve(source, task.env, usual) for source in (settings, user, every_layer))
    denied = {key: access for other in others for key, access in other.entries.items() if access == "deny"}
    entries, writes = active.entries | denied, task.access != "read"
    roots = [*trees, *(root for profile in (active, *others) for root in profile.roots)]
    filesystem: dict[str, Any] = {}
    workspace: dict[str, str] = {}

    def put(table: dict[str, Any], key: str, access: str) -> None:
        table[key] = max(access, table.get(key, access), key=_STRICTNESS.index)

    def place(path: Path, access: str) -> None:
        if path.is_relative_to(task.cwd):
            put(workspace, path.relative_to(task.cwd).as_posix(), access if writes else _unwritable(access))
        elif access == "deny" or not glob.has_magic(str(path)):
            put(filesystem, str(path), _unwritable(access))

    for (base, below), access in entries.items():
        if base == _WORKSPACE:
            place(task.cwd / below, access)
            for root in roots if access == "deny" else (*trees, *active.roots):
                is_pattern = access == "deny" and root != task.cwd
                place((Path(glob.escape(str(root))) if is_pattern else root) / below, access)
        elif base:
            put(filesystem, base, access if base in _TEMP and writes else _unwritable(access))
        else:
            place(path := Path(below), access)
            # A worktree holds a copy of what the user named in their checkout.
            if path.is_relative_to(trees[-1]):
                place(trees[0] / path.relative_to(trees[-1]), access)
    # The job's access decides, unless the profile confines writing to some parts of the workspace.
    if workspace.get(".") != "deny":
        is_confined = workspace.get(".") != "write" and "write" in workspace.values()
        workspace["."] = "write" if writes and not is_confined else "read"
    if depths := [profile.depth for profile in (active, *others) if profile.depth]:
        filesystem[_DEPTH] = max(depths)
    own = others[0]
    writable = [Path(below) for (base, below), access in own.entries.items() if not base and access == "write"]
    writable += own.roots if own.entries.get((_WORKSPACE, ".")) == "write" else []
    network = {key: active.network[key] for key in _NETWORK_LIMITS if key in active.network}
    return Narrowed(filesystem, workspace, network if task.access == "network" else {}, writable)


def _unwritable(access: str) -> str:
    return "read" if access == "write" else access


def _resolve(settings: Mapping[str, Any], env: Mapping[str, str], usual: Mapping[str, str]) -> _Profile:
    chain: dict[str, Any] = {}
    name = settings.get("default_permissions", ":workspace")
    while isinstance(name, str) and name not in chain and (table := field(settings, "permissions", name)) is not None:
        chain[name], name = table, field(table, "extends")
    # A built-in profile, or one that only a file we cannot see defines, reads everything.
    entries = {(base, "."): access for base, access in usual.items()} if name else {}
    if name == ":workspace":
        entries[_WORKSPACE, "."] = "write"
    roots: dict[str, Any] = {}
    network: dict[str, Any] = {}
    depth = None
    for table in reversed(chain.values()):
        roots |= _table(table, "workspace_roots")
        domains = _table(network, "domains") | _table(_table(table, "network"), "domains")
        network |= _table(table, "network") | ({"domains": domains} if domains else {})
        for key, value in _table(table, "filesystem").items():
            if key == _DEPTH:
                depth = value if isinstance(value, int) else depth
                continue
            for below, access in value.items() if isinstance(value, dict) else [(".", value)]:
                # `none` is the old word for `deny`, and a word newer than we are is taken for it too.
                entries[_key(key, below, env)] = access if access in _STRICTNESS else "deny"
    return _Profile(entries, [Path(_key(root, ".", env)[1]) for root in roots if roots[root]], network, depth)


def _key(base: str, below: str, env: Mapping[str, str]) -> tuple[str, str]:
    if base.startswith(":"):
        return _WORKSPACE if base == ":project_roots" else base, os.path.normpath(below).removesuffix("/**")
    if base.split("/")[0] == "~":
        base = f"{paths.home_dir(env)}{base[1:]}"
    return "", os.path.normpath(os.path.join(base, below)).removesuffix("/**")


def _table(parent: object, key: str) -> dict[str, Any]:
    return value if isinstance(value := field(parent, key), dict) else {}


def built_in_flags(
    task: LaneJob, folders: Sequence[Path], allowed: object, filesystem: Mapping[str, Any], workspace: Mapping[str, str]
) -> list[str]:
    """Codex's own two sandboxes, for Windows and where an administrator lists the `allowed` profiles.

    Codex would replace a profile that is not on that list by the administrator's default, which may be wider.
    """
    name, mode = (":read-only", "read-only") if task.access == "read" else (":workspace", "workspace-write")
    has_denials = "deny" in (*filesystem.values(), *workspace.values()) or filesystem.get(":root") != "read"
    if has_denials or (allowed is not None and not field(allowed, name)):
        message = f"Codex's allowed_permission_profiles leave no way to give a worker just {task.access} access"
        raise Misuse(message, fix=f"ask your administrator to allow {name}, {ANOTHER_LANE}")
    online, roots = json.dumps(task.access == "network"), json.dumps(list(map(str, folders)), ensure_ascii=False)
    limits = f"sandbox_workspace_write={{network_access={online},writable_roots={roots}}}"
    return ["--ignore-rules", "--sandbox", mode, "-c", limits]
