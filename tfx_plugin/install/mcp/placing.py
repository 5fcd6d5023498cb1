"""Comparing the registry with each CLI's settings, and bringing those in step."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

from tfx_plugin.config import settings
from tfx_plugin.install import user_files
from tfx_plugin.install.mcp import ledger, registry
from tfx_plugin.install.mcp.clients import Client, client
from tfx_plugin.install.mcp.dialects import KEYS, Entry, Inexpressible
from tfx_plugin.install.mcp.registry import TARGETS, Server
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import locks, paths
from tfx_plugin.state.errors import TfxError

State = Literal["synced", "missing", "stale", "leftover", "added", "updated", "removed", "yours", "skipped", "failed"]

_ONCE_SYNCED: dict[State, State] = {"missing": "added", "stale": "updated", "leftover": "removed"}
_DRIFT = {"missing": "is missing from", "stale": "is out of date in", "leftover": "is left over in"}


@dataclass(frozen=True)
class Placement:
    """How one server stands in one CLI."""

    server: str
    cli: str
    state: State
    reason: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.state in _ONCE_SYNCED


def survey(servers: Mapping[str, Server]) -> list[Placement]:
    """Reads files, and starts no CLI."""
    return _place(servers, write=False)


def sync() -> list[Placement]:
    with _lock():
        return _place(registry.load(), write=True)


def add(name: str, fields: dict[str, Any]) -> None:
    with _lock():
        user_files.rewrite(registry.path(), registry.with_server(name, fields))


def remove(name: str) -> None:
    with _lock():
        user_files.rewrite(registry.path(), registry.without_server(name))


def drift() -> list[str]:
    """What `tfx mcp sync` would change or could not read. Raises Misuse for a broken registry."""
    return [
        f"{found.server} {_DRIFT[found.state]} {found.cli}" if found.is_pending else _failure(found)
        for found in survey(registry.load())
        if found.is_pending or found.state == "failed"
    ]


def remove_managed(dry_run: bool) -> list[str]:
    """Take triflux's entries out of every CLI, a disabled one too, and say which. The registry stays."""
    placements = _place({}, write=False)
    if placements and not dry_run:
        with _lock():
            placements = _place({}, write=True)
    if failed := [_failure(found) for found in placements if found.state == "failed"]:
        raise TfxError("; ".join(failed), fix="correct that, then run the command again")
    return [f"{found.server} from {found.cli}" for found in placements]


def _failure(found: Placement) -> str:
    return f"{found.server} in {found.cli}: {found.reason}"


def _lock() -> BinaryIO:
    return locks.hold(os.path.join(paths.private_state_dir(), "mcp.lock"))


def _place(servers: Mapping[str, Server], *, write: bool) -> list[Placement]:
    available = AvailableLanes(settings.load(Path("/")))  # No project has a say in the user's servers.
    placements = [found for cli in TARGETS for found in _place_in(cli, available, servers, write)]
    return sorted(placements, key=lambda found: found.server)


def _place_in(cli: str, available: AvailableLanes, servers: Mapping[str, Server], write: bool) -> Iterator[Placement]:
    target = client(cli, available)
    claims = ledger.claims(target.path)
    wanted = {name: server for name, server in servers.items() if cli in server.targets}
    obstacle = available.obstacle(Candidate(cli, None, "", None), named=False) if wanted else None
    if obstacle and not obstacle.until:  # A usage limit is no bar to editing settings.
        yield from (Placement(name, cli, "skipped", obstacle.reason) for name in wanted)
        # What has left the registry is still taken out.
        claims, wanted = {name: prints for name, prints in claims.items() if name not in wanted}, {}
    names = sorted({*wanted, *claims})
    try:
        entries = target.entries() if names else {}
    except TfxError as error:
        yield from (Placement(name, cli, "failed", f"{error.message}; {error.fix}") for name in names)
        return
    for name in names:
        current = entries.get(name)
        ours = current is not None and ledger.fingerprint(current) in claims.get(name, [])
        try:
            entry, refusal = target.spell(wanted[name]) if name in wanted else None, None
        except Inexpressible as why:
            entry, refusal = None, str(why)
        state = _state(current, entry, ours=ours)
        if state:
            found = Placement(name, cli, state, f"{target.path} has your own {name}" if state == "yours" else refusal)
            yield _settle(found, target, current, entry) if write and found.is_pending else found
        elif refusal:
            yield Placement(name, cli, "skipped", refusal)
        if write and name in claims and not (ours or state == "missing"):
            ledger.claim(target.path, name)


def _state(current: object, wanted: Entry | None, *, ours: bool) -> State | None:
    if wanted is None:
        return "leftover" if ours else None
    if current is None:
        return "missing"
    if not ours:
        return "yours"
    return "synced" if ledger.fingerprint(current) == ledger.fingerprint(wanted) else "stale"


def _settle(found: Placement, target: Client, current: Entry | None, entry: Entry | None) -> Placement:
    if current and entry and ("command" in current) == ("command" in entry):
        entry = entry | {key: value for key, value in current.items() if key not in KEYS}
    try:
        # Both are claimed first, so that whichever an interruption leaves behind is still known as ours.
        ledger.claim(target.path, found.server, current, entry)
        target.set(found.server, entry)
        ledger.claim(target.path, found.server, entry)
    except TfxError as error:
        return replace(found, state="failed", reason=f"{error.message}; {error.fix}")
    except OSError as error:
        return replace(found, state="failed", reason=str(error))
    return replace(found, state=_ONCE_SYNCED[found.state])
