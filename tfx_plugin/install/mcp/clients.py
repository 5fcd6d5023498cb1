"""Where each CLI keeps the user's MCP servers, and how one is put there.

Only Claude Code's own command is fit for that. `gemini mcp add` writes the values of the variables in other
entries into the file. `codex mcp add` cannot refer to a variable but for a bearer token, and rewrites line endings.
"""

import json
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.config import json_text
from tfx_plugin.install import programs, user_files
from tfx_plugin.install.mcp import dialects, toml_text
from tfx_plugin.install.mcp.dialects import Entry
from tfx_plugin.install.mcp.registry import Server
from tfx_plugin.lanes import codex_config
from tfx_plugin.runs import process
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.errors import TfxError


@dataclass(frozen=True)
class Client:
    """A CLI whose servers are in a JSON file."""

    path: Path
    spell: Callable[[Server], Entry]

    table = "mcpServers"
    blank = "{}\n"

    def entries(self) -> dict[str, Any]:
        return self._servers(self._read()[1])

    def set(self, name: str, entry: Entry | None) -> None:
        """Replace, add or, with None, remove one entry."""
        text, document = self._read()
        others = {key: value for key, value in self._servers(document).items() if key != name}
        meant = document | {self.table: others | ({name: entry} if entry else {})}
        if name in self._servers(document):
            text = self._drop(text, name, last=not meant[self.table])
        if entry:
            text = self._put(text, name, entry)
        try:
            intact = {self.table: {}} | self._parse(text) == meant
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
        return tomllib.loads(text)

    def _put(self, text: str, name: str, entry: Entry) -> str:
        return toml_text.put(text, [self.table, name], entry)

    def _drop(self, text: str, name: str, *, last: bool) -> str:
        return toml_text.drop(text, [self.table, name])


@dataclass(frozen=True)
class _Claude(Client):
    """Every open session rewrites this file, under a lock that only Claude Code's command shares."""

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
            programs.run(self.binary, "mcp", verb, "--scope", "user", *args, env=self.env, stdin=stdin, seconds=60)
        except TfxError as error:
            raise TfxError(error.message, fix="mend that, then run `tfx mcp sync`") from None


def client(cli: str, available: AvailableLanes) -> Client:
    env = process.inherited_env() | dict(available.settings.lanes[cli].env)
    home = env.get("HOME") or Path.home()
    match cli:
        case "claude":
            path = Path(env.get("CLAUDE_CONFIG_DIR") or home, ".claude.json")
            return _Claude(path, dialects.claude_or_gemini, available.binary(cli), env)
        case "codex":
            return _Codex(codex_config.config_path(env), dialects.codex)
        case "gemini":
            return Client(Path(env.get("GEMINI_CLI_HOME") or home, ".gemini/settings.json"), dialects.claude_or_gemini)
        case _:
            return Client(Path(home, ".gemini/config/mcp_config.json"), dialects.antigravity)
