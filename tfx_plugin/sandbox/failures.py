"""Telling from a failed check's output that it needed something which the sandbox keeps from it."""

import os
import re
from collections.abc import Iterable, Mapping

from tfx_plugin import sandbox
from tfx_plugin.sandbox import Policy
from tfx_plugin.state.paths import PROTECTED

_END_CHARS = 200_000
_LINE_CHARS = 1000
_CONFIG = "in .triflux/config.toml"

# A runner prints the source around a failure and the values that differ, and those may quote any error.
_QUOTES_CODE = re.compile(r"^[\sE>]*(assert\b|AssertionError|raise |def |with |except |#|[-+] )|^\s*>?\s*\d+ +\|")
_DOCKER = re.compile(
    r"(?i)(cannot|failed to|trying to) connect to the docker (daemon|api)|could not find a valid docker environment"
    r"|error while fetching server api version|could not find a working container runtime|cannot connect to podman"
)
_NO_NETWORK = re.compile(
    r"(?i)temporary failure in name resolution|network is unreachable|\b(EAI_AGAIN|ENETUNREACH)\b"
    r"|could(n't| not) resolve host|nodename nor servname provided|getaddrinfo ENOTFOUND|UnknownHostException"
    r"|dial tcp: lookup \S+|module lookup disabled by GOPROXY=off|you're using offline mode"
    r"|but --offline was specified|offline mode \(via `--offline`\)|can't checkout from .* offline mode"
)
_REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|can't connect to|could not connect|connect call failed")
_DATABASE_PORTS = {
    "5432": "PostgreSQL", "3306": "MySQL", "6379": "Redis", "27017": "MongoDB", "1433": "SQL Server",
    "9200": "Elasticsearch", "5672": "RabbitMQ", "11211": "Memcached", "9092": "Kafka",
}  # fmt: skip
_PORT = re.compile(rf"(?:[\w\]]:|port[ =]|', )({'|'.join(_DATABASE_PORTS)})\b")
_DATABASE_SOCKET = re.compile(
    r"""(?<![^\s"'(])(/[^\s"':]*)/(\.s\.PGSQL\.\d+|(?:mysqld?|redis[\w-]*|mongodb-\d+)\.sock)"""
)
_SOCKET_FAILED = re.compile(r"(?i)failed|refused|can't connect|no such file|ENOENT")
_READ_ONLY = re.compile(r"(?i)read-only file system|\bEROFS\b")
_NOT_PERMITTED = re.compile(r"(?i)operation not permitted|\bEPERM\b")
_UNREADABLE = re.compile(r"(?i)permission denied|\bEACCES\b|no such file|\bENOENT\b|operation not permitted")
_PATH = re.compile(r"""['"`‘]([^'"`’\s][^'"`’]*)['"`’]|(?<!\S)([\w.]*/[^\s:,]+|\.\w[^\s:,]*)""")
_MISSING = re.compile(
    r"(?i)KeyError|not (set|defined|found|present|provided|configured)|NotPresent|unset|undefined|missing|required"
    r"|must be|unbound variable|is empty|\bset (the|it|your)\b|environment variable"
)


def explain(output: str, policy: Policy, env: Mapping[str, str]) -> str | None:
    """One sentence, or None if the output does not point at the sandbox. `env` is the one that `confined` was given."""
    if policy.access == "full":
        return None
    if len(output) > 2 * _END_CHARS:
        output = f"{output[:_END_CHARS]}\n{output[-_END_CHARS:]}"
    plain = (re.sub(r"\x1b\[[\d;]*m", "", line[:_LINE_CHARS]).replace("\0", "") for line in output.splitlines())
    lines = [line for line in plain if not _QUOTES_CODE.search(line)]
    if any(map(_DOCKER.search, lines)):
        return f"The check needs Docker, which would let it out of its sandbox: {_widen('full')}."
    return (
        _variable(lines, sandbox.withheld(env, policy))
        or _database(lines, policy)
        or _write(lines, policy)
        or _denied_read(lines, policy, env)
        or _network(lines, policy)
    )


def _widen(access: str) -> str:
    return f'pass --check-access {access}, or set check_access = "{access}" {_CONFIG}'


def _variable(lines: Iterable[str], names: set[str]) -> str | None:
    for line in filter(_MISSING.search, lines):
        for word in re.findall(r"\w+", line):
            if word in names:
                return (
                    f"The check needs {word}, which its sandbox withholds: add it to `env` under [sandbox] {_CONFIG}."
                )
    return None


def _database(lines: list[str], policy: Policy) -> str | None:
    for line, after in zip(lines, [*lines[1:], ""], strict=False):
        found = _DATABASE_SOCKET.search(line)
        if found and _SOCKET_FAILED.search(line) and os.path.exists(found[0]):
            fix = f"add {found[0]} to `writable` under [sandbox] {_CONFIG}"
            return f"The check needs a database's socket, which its sandbox closes: {fix}."
        # On macOS, and with the network, loopback is the machine's own: the server is just not running.
        if policy.access == "write" and not sandbox.IS_MAC and _REFUSED.search(line):
            port = _PORT.search(f"{line} {after}")
            if port or "MySQL server on" in line:
                server = _DATABASE_PORTS[port[1]] if port else "MySQL"
                return f"The check needs {server}, but its sandbox has a loopback of its own: {_widen('network')}."
    return None


def _write(lines: Iterable[str], policy: Policy) -> str | None:
    tree = os.path.realpath(policy.tree)
    for line in filter((_NOT_PERMITTED if sandbox.IS_MAC else _READ_ONLY).search, lines):
        # The first path is often the program or script that complains.
        for path in reversed(_paths(line, tree)):
            if parts := [part for part in path.split("/") if part in PROTECTED]:
                return f"The check writes in {parts[0]}, which its sandbox protects: {_widen('full')}."
            if not sandbox.within(path, tree):
                fix = f"add it or its folder to `writable` under [sandbox] {_CONFIG}"
                return f"The check writes to {path}, which is outside its sandbox: {fix}."
        if re.search(r"os error 30\b", line):
            return f"The check writes outside its sandbox: add the folder to `writable` under [sandbox] {_CONFIG}."
    return None


def _denied_read(lines: Iterable[str], policy: Policy, env: Mapping[str, str]) -> str | None:
    tree = os.path.realpath(policy.tree)
    tried = [path for line in filter(_UNREADABLE.search, lines) for path in _paths(line, tree) if os.path.exists(path)]
    denied = [*map(os.path.realpath, sandbox.read_denials(env, policy)[0])] if tried else []
    for path in tried:
        if any(sandbox.within(path, place) and not sandbox.within(tree, place) for place in denied):
            reason = "which your settings for Claude Code or Codex deny"
            return f"The check reads {path}, {reason}: remove that rule, or pass --check-access full."
    return None


def _network(lines: Iterable[str], policy: Policy) -> str | None:
    if policy.access == "write" and any(map(_NO_NETWORK.search, lines)):
        return f"The check needs the network, which its sandbox does not have: {_widen('network')}."
    return None


def _paths(line: str, tree: str) -> list[str]:
    return [os.path.realpath(os.path.join(tree, quoted or bare)) for quoted, bare in _PATH.findall(line)]
