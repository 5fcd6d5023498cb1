"""Adding to hosts.json, and the hosts that the user's other tools know of."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.config import hosts, json_text
from tfx_plugin.config.files import read_text
from tfx_plugin.config.hosts import Host
from tfx_plugin.install import tools, user_files
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.files import field

_KEYWORD = re.compile(r"^[ \t]*(host|include)[ \t=]+([^#\n]*)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class DiscoveredHost:
    name: str
    address: str
    source: str
    os: str | None = None


def discover() -> list[DiscoveredHost]:
    """The hosts known to ssh or Tailscale that are not in hosts.json yet."""
    known = hosts.load().by_name.values()
    found: dict[str, DiscoveredHost] = {}
    for offer in (*_in_ssh_config(Path.home() / ".ssh" / "config", set()), *_in_tailscale()):
        if not any(host.answers_to(offer.name) or host.answers_to(offer.address) for host in known):
            found.setdefault(offer.name, offer)
    return list(found.values())


def add(name: str, values: Mapping[str, object], *, as_default: bool) -> Host:
    """Set these values of a new or known host, by keys such as `ssh.user`. All else in the file stays as it is."""
    path = hosts.path()
    with user_files.lock("hosts"):
        text = read_text(path) or ""
        known = hosts.parse(text)
        text = text if text.strip() else '{\n  "hosts": {}\n}\n'
        name = name if name in known.by_name else hosts.spelling(known.by_name, name)
        if name not in known.by_name:
            text = _put(text, ["hosts", name], {})
        for key, value in values.items():
            text = _put(text, ["hosts", name, *key.split(".")], value)
        if as_default or not (known.by_name or known.default):
            text = _put(text, ["default_host"], name)
        added = hosts.parse(text).by_name[name]
        try:
            user_files.rewrite(path, text)
        except OSError as error:
            raise Misuse(f"cannot write {path}: {error.strerror}", fix="make its folder writable") from None
    return added


def _put(text: str, keys: list[str], value: object) -> str:
    """Set a value, keeping the letter case of keys that are already in the file."""
    table: Any = json_text.parse(text)
    written: list[str] = []
    for key in keys:
        if table is None:
            text, table = json_text.put(text, written, {}), {}
        written.append(key if key in table else hosts.spelling(table, key))
        table = table.get(written[-1], {})
    return json_text.put(text, written, value)


def _in_ssh_config(path: Path, seen: set[Path]) -> Iterator[DiscoveredHost]:
    if path.resolve() in seen or not os.access(path, os.R_OK) or not path.is_file():
        return
    seen.add(path.resolve())
    for keyword, line in _KEYWORD.findall(path.read_text(encoding="utf-8-sig", errors="replace")):
        for word in line.replace('"', "").split():
            if keyword.lower() == "include":
                for included in sorted(glob.glob(os.path.expanduser(word), root_dir=Path.home() / ".ssh")):
                    yield from _in_ssh_config(Path.home() / ".ssh" / included, seen)
            elif not set(word) & set("*?!"):
                yield DiscoveredHost(word, word, "ssh config")


def _in_tailscale() -> Iterator[DiscoveredHost]:
    with contextlib.suppress(TfxError, ValueError):  # It is not installed, or not running.
        peers = field(json.loads(tools.run("tailscale", "status", "--json", seconds=30)), "Peer") or {}
        for peer in peers.values():
            address, system = peer.get("DNSName", "").rstrip("."), hosts.SYSTEMS.get(peer.get("OS", "").lower())
            if address and system:  # Phones and televisions run no Claude Code.
                yield DiscoveredHost(address.partition(".")[0], address, "Tailscale", system)
