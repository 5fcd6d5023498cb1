"""Comparing the registry with each CLI's settings, and updating those settings to match.

An entry belongs to triflux only while it is as triflux wrote it. mcp-managed.json records which entries those are.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from tfx_plugin.config import settings
from tfx_plugin.install import user_files
from tfx_plugin.install.mcp import registry
from tfx_plugin.install.mcp.clients import CONNECTION_KEYS, Client, Entry, UnsupportedServer, client
from tfx_plugin.install.mcp.registry import TARGETS, Server
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import read_json, write_json

State = Literal["synced", "missing", "stale", "leftover", "added", "updated", "removed", "yours", "skipped", "failed"]

_STATE_AFTER_SYNC: dict[State, State] = {"missing": "added", "stale": "updated", "leftover": "removed"}
_DRIFT = {"missing": "is missing from", "stale": "is out of date in", "leftover": "is left over in"}


@dataclass(frozen=True)
class ServerStatus:
    """The state of one server in one CLI's settings."""

    server: str
    cli: str
    state: State
    reason: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.state in _STATE_AFTER_SYNC


def compare(servers: Mapping[str, Server]) -> list[ServerStatus]:
    """Compare the servers with each CLI's settings. This only reads files."""
    return _sync_all(servers, write=False)


def apply() -> list[ServerStatus]:
    with user_files.lock("mcp"):
        return _sync_all(registry.load(), write=True)


def add(name: str, fields: dict[str, Any]) -> None:
    with user_files.lock("mcp"):
        user_files.rewrite(registry.path(), registry.with_server(name, fields))


def remove(name: str) -> None:
    with user_files.lock("mcp"):
        user_files.rewrite(registry.path(), registry.without_server(name))


def drift() -> list[str]:
    """What `tfx mcp sync` would change or could not read. Raises Misuse for a broken registry."""
    return [
        f"{found.server} {_DRIFT[found.state]} {found.cli}" if found.is_pending else _failure(found)
        for found in compare(registry.load())
        if found.is_pending or found.state == "failed"
    ]


def remove_managed(dry_run: bool) -> list[str]:
    """Remove triflux's entries from every CLI, even a disabled one, and list them. The registry is kept."""
    statuses = _sync_all({}, write=False)
    if statuses and not dry_run:
        with user_files.lock("mcp"):
            statuses = _sync_all({}, write=True)
    if failed := [_failure(found) for found in statuses if found.state == "failed"]:
        raise TfxError("; ".join(failed), fix="correct that, then run the command again")
    return [f"{found.server} from {found.cli}" for found in statuses]


def _failure(found: ServerStatus) -> str:
    return f"{found.server} in {found.cli}: {found.reason}"


def _sync_all(servers: Mapping[str, Server], *, write: bool) -> list[ServerStatus]:
    available = AvailableLanes(settings.load(Path("/")))  # Project settings must not affect the user's servers.
    statuses = [found for cli in TARGETS for found in _sync_cli(cli, available, servers, write)]
    return sorted(statuses, key=lambda found: found.server)


def _sync_cli(
    cli: str, available: AvailableLanes, servers: Mapping[str, Server], write: bool
) -> Iterator[ServerStatus]:
    target = client(cli, available)
    managed = managed_entries(target.path)
    wanted = {name: server for name, server in servers.items() if cli in server.targets}
    obstacle = available.obstacle(Candidate(cli, None, "", None), named=False) if wanted else None
    if obstacle and not obstacle.until:  # A usage limit does not prevent editing settings.
        yield from (ServerStatus(name, cli, "skipped", obstacle.reason) for name in wanted)
        # Servers that were removed from the registry are still removed here.
        managed, wanted = {name: hashes for name, hashes in managed.items() if name not in wanted}, {}
    names = sorted({*wanted, *managed})
    try:
        entries = target.entries() if names else {}
    except TfxError as error:
        yield from (ServerStatus(name, cli, "failed", f"{error.message}; {error.fix}") for name in names)
        return
    for name in names:
        current = entries.get(name)
        ours = current is not None and fingerprint(current) in managed.get(name, [])
        try:
            entry, refusal = target.to_entry(wanted[name]) if name in wanted else None, None
        except UnsupportedServer as why:
            entry, refusal = None, str(why)
        state = _state(current, entry, ours=ours)
        if state:
            found = ServerStatus(
                name, cli, state, f"{target.path} has your own {name}" if state == "yours" else refusal
            )
            yield _write_entry(found, target, current, entry) if write and found.is_pending else found
        elif refusal:
            yield ServerStatus(name, cli, "skipped", refusal)
        if write and name in managed and not (ours or state == "missing"):
            record_managed(target.path, name)


def _state(current: object, wanted: Entry | None, *, ours: bool) -> State | None:
    if wanted is None:
        return "leftover" if ours else None
    if current is None:
        return "missing"
    if not ours:
        return "yours"
    return "synced" if fingerprint(current) == fingerprint(wanted) else "stale"


def _write_entry(found: ServerStatus, target: Client, current: Entry | None, entry: Entry | None) -> ServerStatus:
    if current and entry and ("command" in current) == ("command" in entry):
        entry = entry | {key: value for key, value in current.items() if key not in CONNECTION_KEYS}
    try:
        # Both entries are recorded first, so that after an interruption either is recognised as ours.
        record_managed(target.path, found.server, current, entry)
        target.set(found.server, entry)
        record_managed(target.path, found.server, entry)
    except TfxError as error:
        return replace(found, state="failed", reason=f"{error.message}; {error.fix}")
    except OSError as error:
        return replace(found, state="failed", reason=str(error))
    return replace(found, state=_STATE_AFTER_SYNC[found.state])


def fingerprint(entry: object) -> str:
    """Hash the entry's connection keys. The entry itself is not stored, since the user may have put a secret in it."""
    connection = (
        {key: value for key, value in entry.items() if key in CONNECTION_KEYS and value}
        if isinstance(entry, dict)
        else None
    )
    return hashlib.sha256(json.dumps(connection, sort_keys=True, default=str).encode()).hexdigest()


def managed_entries(settings_file: Path) -> dict[str, list[str]]:
    """For each name in that file, the fingerprints that triflux may have written."""
    return dict(read_json(_record_path()).get(str(settings_file), {}))


def record_managed(settings_file: Path, name: str, *entries: object) -> None:
    """Record exactly these entries as triflux's for that name. With no entries, the name is released."""
    names = managed_entries(settings_file) | {name: [fingerprint(entry) for entry in entries if entry]}
    files = read_json(_record_path()) | {str(settings_file): {key: hashes for key, hashes in names.items() if hashes}}
    write_json(_record_path(), files | {"version": 1})


def _record_path() -> str:
    return os.path.join(paths.state_dir(), "mcp-managed.json")
