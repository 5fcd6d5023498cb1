"""hosts.json: the machines that the user can reach over SSH, in every form that the Node triflux wrote."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.config import json_text
from tfx_plugin.config.files import read_text
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse

SYSTEMS = {"linux": "linux", "darwin": "darwin", "macos": "darwin", "windows": "windows", "win32": "windows"}

# ssh would take a leading dash for an option, and hands these to a shell in a ProxyCommand.
_PLAIN = re.compile(r"\w[\w.:@%-]*|::[\w.:]*")
_KINDS = {dict: "an object", list: "a list", str: "text", int: "a number"}


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    user: str | None = None
    port: int | None = None
    os: str = "linux"
    default_dir: str = "~"
    aliases: Sequence[str] = ()
    other_addresses: Sequence[str] = ()

    def answers_to(self, word: str) -> bool:
        places = [self.name, self.address, *self.other_addresses]
        names = [*places, *self.aliases, *(f"{self.user}@{place}" for place in places if self.user)]
        return word.casefold() in map(str.casefold, names)


@dataclass(frozen=True)
class Hosts:
    by_name: Mapping[str, Host]
    default: str | None = None

    def find(self, word: str | None) -> Host:
        """Find a host by name or alias. With no name, use the default host, or the only one."""
        word = (word or self.default or "").strip()
        if word in self.by_name:
            return self.by_name[word]
        found = [host for host in self.by_name.values() if not word or host.answers_to(word)]
        if len(found) == 1:
            return found[0]
        names = ", ".join(host.name for host in found or self.by_name.values())
        if found:
            problem = f"'{word}' fits several hosts" if word else "no host was named, and none is the default"
            raise Misuse(problem, fix=f"name one of: {names}")
        problem = f"there is no host '{word}' in {path()}" if word else "there are no hosts yet"
        raise Misuse(problem, fix="add it with `tfx remote add`" + (f", or name one of: {names}" if names else ""))


def path() -> Path:
    # The Node triflux ignores XDG_CONFIG_HOME for this file, and both must find the same one.
    folder = Path(paths.config_dir()) if system.IS_WINDOWS else Path.home() / ".config" / "triflux"
    return Path(os.environ.get("TFX_HOSTS_USER_STATE") or folder / "hosts.json")


def load() -> Hosts:
    return parse(read_text(path()) or "")


def parse(text: str) -> Hosts:
    try:
        document = json_text.parse(text if text.strip() else "{}")
        entries = _get(document, "hosts", dict) or {}
        return Hosts({name: _host(name, entry) for name, entry in entries.items()}, _get(document, "default_host", str))
    except ValueError as error:
        raise Misuse(f"{path()} cannot be used: {error}", fix="correct it; docs/remote.md has the format") from None


def require_plain(word: str) -> str:
    if not _PLAIN.fullmatch(word):
        raise ValueError(f"{word!r} is not a host or user name")
    return word


def spelling(table: Mapping[str, object], key: str) -> str:
    """The spelling of this key in `table`, ignoring letter case."""
    return next((written for written in table if written.casefold() == key.casefold()), key)


def _host(name: str, entry: object) -> Host:
    def texts(*keys: str) -> list[str]:
        return [value.strip() for key in keys if (value := _get(entry, key, str)) and value.strip()]

    try:
        address, *others = texts("ssh.host", "host", "tailscale.dns", "tailscale.ip") or [name]
        user = next(map(require_plain, texts("ssh.user", "ssh_user", "user")), None)
        kind = SYSTEMS.get("".join(texts("os")).lower(), "linux")
        aliases = [str(alias) for alias in _get(entry, "aliases", list) or ()]
        port, directory = _get(entry, "ssh.port", int), "".join(texts("default_dir")) or "~"
        return Host(name, require_plain(address), user, port, kind, directory, aliases, others)
    except ValueError as error:
        raise ValueError(f"in host '{name}', {error}") from None


def _get(table: object, dotted: str, kind: type) -> Any:
    if not isinstance(table, dict):
        raise ValueError("an object in { } was expected")
    key, _, rest = dotted.partition(".")
    value, expected = table.get(spelling(table, key)), dict if rest else kind
    if value is not None and not isinstance(value, expected):
        raise ValueError(f"'{key}' must be {_KINDS[expected]}")
    return _get(value, rest, kind) if rest and value is not None else value
