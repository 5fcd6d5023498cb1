"""Where each CLI keeps the user's MCP servers, the format of its entries, and how to edit them.

A variable is always written as the CLI's own reference to it, never as its value. Only Claude Code's `mcp` command
is safe to use for editing. `gemini mcp add` writes the values of other entries' variables into the file. `codex mcp
add` can refer to a variable only for a bearer token, and rewrites line endings.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from tfx_plugin.config import json_text
from tfx_plugin.config.files import parse_newer_toml
from tfx_plugin.install import tools, user_files
from tfx_plugin.install.mcp.registry import Header, Server
from tfx_plugin.lanes import codex
from tfx_plugin.runs import process
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError

Entry = dict[str, Any]

CONNECTION_KEYS = {
    *("type", "command", "args", "env", "url", "headers", "serverUrl"),
    *("env_vars", "bearer_token_env_var", "http_headers", "env_http_headers"),
}
"""The keys that say how to reach a server. Any other, such as a timeout or an approval, is the user's."""


@dataclass(frozen=True)
class Client:
    """A CLI whose servers are in a JSON file."""

    path: Path
    to_entry: Callable[[Server], Entry]

    table = "mcpServers"
    blank = "{}\n"

    def entries(self) -> dict[str, Any]:
        return self._servers(self._read()[1])

    def set(self, name: str, entry: Entry | None) -> None:
        """Replace, add or, with None, remove one entry."""
        text, document = self._read()
        others = {key: value for key, value in self._servers(document).items() if key != name}
        expected = document | {self.table: others | ({name: entry} if entry else {})}
        if name in self._servers(document):
            text = self._drop(text, name, last=not expected[self.table])
        if entry:
            text = self._put(text, name, entry)
        try:
            intact = {self.table: {}} | self._parse(text) == expected
        except ValueError:
            intact = False
        if not intact:
            fix = f"give each server there a section of its own under {self.table}"
            raise TfxError(f"{self.path} is laid out so that {name} cannot be changed safely", fix=fix)
        if text == self.blank and not self.path.is_symlink():
            self.path.unlink()
        else:
            user_files.rewrite(self.path, text)

    def _read(self) -> tuple[str, dict[str, Any]]:
        try:
            text = self.path.read_bytes().decode("utf-8-sig") if self.path.exists() else ""
            return text or self.blank, self._parse(text or self.blank)
        except (OSError, ValueError) as error:
            raise TfxError(f"cannot read {self.path}: {error}", fix="correct that file") from None

    def _servers(self, document: dict[str, Any]) -> dict[str, Any]:
        servers = document.get(self.table, {})
        if not isinstance(servers, dict):
            raise TfxError(f"{self.table} in {self.path} is not a table of servers", fix="correct that file")
        return servers

    def _parse(self, text: str) -> dict[str, Any]:
        return json_text.parse(text)

    def _put(self, text: str, name: str, entry: Entry) -> str:
        return json_text.put(text, [self.table, name], entry)

    def _drop(self, text: str, name: str, *, last: bool) -> str:
        text = json_text.drop(text, [self.table, name])
        return json_text.drop(text, [self.table]) if last and f'"{self.table}": {{}}' in text else text


class _Codex(Client):
    table = "mcp_servers"
    blank = ""

    def _parse(self, text: str) -> dict[str, Any]:
        return parse_newer_toml(text)

    def _put(self, text: str, name: str, entry: Entry) -> str:
        return _put_toml_table(text, [self.table, name], entry)

    def _drop(self, text: str, name: str, *, last: bool) -> str:
        return _drop_toml_table(text, [self.table, name])


@dataclass(frozen=True)
class _Claude(Client):
    """Every open session rewrites this file under a lock that only the `claude` command can take."""

    binary: str | None
    env: Mapping[str, str]

    def set(self, name: str, entry: Entry | None) -> None:
        if name in self.entries():
            self._mcp("remove", name)
        if entry:
            self._mcp("add-json", name, "-", stdin=json.dumps(entry))

    def _mcp(self, verb: str, *args: str, stdin: str = "") -> None:
        if not self.binary:
            raise TfxError("claude is not installed", fix=f"install it, or take {args[0]} out of {self.path}")
        try:
            tools.run(self.binary, "mcp", verb, "--scope", "user", *args, env=self.env, stdin=stdin, seconds=60)
        except TfxError as error:
            raise TfxError(error.message, fix="fix that error, then run `tfx mcp sync`") from None


class UnsupportedServer(Exception):
    """The CLI could be given this server only by writing a variable's value into its settings."""


def client(cli: str, available: AvailableLanes) -> Client:
    env = process.inherited_env() | dict(available.settings.lanes[cli].env)
    home = env.get("HOME") or Path.home()
    match cli:
        case "claude":
            path = Path(paths.claude_json(env))
            return _Claude(path, _claude_or_gemini_entry, available.binary(cli), env)
        case "codex":
            return _Codex(codex.config_path(env), _codex_entry)
        case "gemini":
            return Client(Path(env.get("GEMINI_CLI_HOME") or home, ".gemini/settings.json"), _claude_or_gemini_entry)
        case _:
            return Client(Path(home, ".gemini/config/mcp_config.json"), _antigravity_entry)


def _claude_or_gemini_entry(server: Server) -> Entry:
    if server.url:
        headers = {name: _with_reference(header) for name, header in server.headers.items()}
        return _without_empty(type="http", url=server.url, headers=headers)
    env = {name: _with_reference(Header("", variable)) for name, variable in server.env.items()}
    return _without_empty(type="stdio", command=server.argv[0], args=server.argv[1:], env=env)


def _codex_entry(server: Server) -> Entry:
    if any(name != variable for name, variable in server.env.items()):
        raise UnsupportedServer("Codex cannot pass on a variable under another name")
    if not server.url:
        return _without_empty(command=server.argv[0], args=server.argv[1:], env_vars=list(server.env))
    bearer, fixed, variable = None, {}, {}
    for name, header in server.headers.items():
        if not header.variable:
            fixed[name] = header.text
        elif not header.text:
            variable[name] = header.variable
        elif (name.lower(), header.text.lower()) == ("authorization", "bearer "):
            bearer = header.variable
        else:
            raise UnsupportedServer("Codex takes no prefix before a variable, except for a bearer token")
    return _without_empty(url=server.url, bearer_token_env_var=bearer, http_headers=fixed, env_http_headers=variable)


def _antigravity_entry(server: Server) -> Entry:
    if server.variables:
        raise UnsupportedServer("Antigravity has no known way to refer to a variable")
    if server.url:
        return _without_empty(
            serverUrl=server.url, headers={name: header.text for name, header in server.headers.items()}
        )
    return _without_empty(command=server.argv[0], args=server.argv[1:])


def _with_reference(header: Header) -> str:
    return header.text + (f"${{{header.variable}}}" if header.variable else "")


def _without_empty(**fields: Any) -> Entry:
    return {key: value for key, value in fields.items() if value}


def _put_toml_table(text: str, keys: Sequence[str], table: dict[str, Any]) -> str:
    for key in reversed(keys):
        table = {key: table}
    newline = "\r\n" if "\r\n" in text else "\n"
    block = tomli_w.dumps(table).rstrip().replace("\n", newline)
    if not text:
        return block + newline
    body = re.sub(r"\r?\n\Z", "", text)
    return body + newline * 2 + block + text[len(body) :]


def _drop_toml_table(text: str, keys: Sequence[str]) -> str:
    """Remove one table and keep every other byte.

    Comments after its last key belong to the next table. This edits the text without parsing it, as `_put_toml_table`
    does, so the caller must check the result.
    """
    name = r"\.".join(rf"[\"']?{re.escape(key)}[\"']?" for key in keys)
    header = rf"[ \t]*\[{name}(?:\.[^\r\n]*)?\][^\r\n]*"
    blank_or_comment, key_line = r"\r?\n[ \t]*(?:#[^\r\n]*)?", r"\r?\n[ \t]*[^\s#\[][^\r\n]*"
    rest = re.sub(rf"(?:\A|(?:\r?\n){{1,2}}){header}(?:(?:{blank_or_comment})*{key_line})*", "", text)
    return rest.lstrip("\r\n") if re.match(header, text) else rest
