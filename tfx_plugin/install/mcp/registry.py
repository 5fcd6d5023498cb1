"""mcp-registry.json: the servers that the user wants, and the CLIs that should have each."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.config import json_text
from tfx_plugin.config.files import read_text
from tfx_plugin.git import secrets
from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.runs import process
from tfx_plugin.runs.run import PARENT_JOBS
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError

TARGETS = ("codex", "claude", "gemini", "antigravity")
"""The CLIs whose MCP settings triflux can edit."""

_SCHEMA = Path(__file__).with_name("schema.json")
_EMPTY = '{\n  "version": 1,\n  "servers": {}\n}\n'
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}")

_FOLDER_VARIABLES = (
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
)


@dataclass(frozen=True)
class Header:
    text: str
    variable: str | None
    """The environment variable whose value follows the text."""


@dataclass(frozen=True)
class Server:
    url: str | None
    headers: Mapping[str, Header]
    argv: list[str]
    env: Mapping[str, str]
    """Each variable that the server gets, and the user's variable that it is read from."""
    targets: list[str]

    @property
    def variables(self) -> list[str]:
        return [*self.env.values(), *(header.variable for header in self.headers.values() if header.variable)]


def path() -> Path:
    return Path(paths.config_dir(), "mcp-registry.json")


def load() -> dict[str, Server]:
    text = read_text(path())
    return {} if text is None else _parse(text)


def with_server(name: str, fields: dict[str, Any]) -> str:
    """The registry's text with one more server."""
    _validate({"servers": {name: fields}}, "that server")
    if name in load():
        raise Misuse(f"the registry already has {name}", fix=f"run `tfx mcp remove {name}` first, or edit {path()}")
    return json_text.put(read_text(path()) or _EMPTY, ["servers", name], fields)


def without_server(name: str) -> str:
    if name not in load():
        raise Misuse("the registry has no server of that name", fix="see `tfx mcp list`")
    return json_text.drop(read_text(path()) or _EMPTY, ["servers", name])


def _parse(text: str) -> dict[str, Server]:
    try:
        document = json_text.parse(text)
    except ValueError as error:
        raise Misuse(f"{path()} is not valid JSON: {error}", fix="correct it there") from None
    _validate(document, str(path()))
    denied = {rule.lower() for rule in document.get("policies", {}).get("sync_denylist", [])}
    return {name: _server(name, _with_own_hub(fields), denied) for name, fields in sorted(document["servers"].items())}


def _with_own_hub(fields: dict[str, Any]) -> dict[str, Any]:
    """The Node triflux lists its hub by a URL that takes no token. Ours needs one there, and none over stdio."""
    if fields.get("transport", "").lower() != "hub-url" or "headers" in fields:
        return fields
    command, *args = _hub_command(_lasting_root() or Path(stable_copy.folder()))
    env = {variable: {"env": variable} for variable in hub_variables()}
    return {"command": command, "args": args, "env": env, "targets": fields.get("targets", TARGETS)}


def _server(name: str, fields: dict[str, Any], denied: set[str]) -> Server:
    targets = {target.lower() for target in fields.get("targets", TARGETS)}
    return Server(
        url=fields.get("url"),
        headers={
            header: Header(source.get("value", source.get("prefix", "")), source.get("env"))
            for header, source in fields.get("headers", {}).items()
        },
        argv=[fields["command"], *fields.get("args", [])] if "command" in fields else [],
        env={variable: source["env"] for variable, source in fields.get("env", {}).items()},
        targets=[cli for cli in TARGETS if cli in targets and f"{cli}:{name.lower()}" not in denied],
    )


def _validate(document: dict[str, Any], source: str) -> None:
    """Validate the registry. Error messages never repeat a value, since it could be a secret."""
    import jsonschema

    validator = jsonschema.Draft202012Validator(json.loads(_SCHEMA.read_bytes()))
    if error := min(validator.iter_errors(document), key=lambda error: len(error.path), default=None):
        place = ".".join(map(str, error.absolute_path)) or "the top level"
        expected = error.schema.get("description", "text") if isinstance(error.schema, dict) else "text"
        raise Misuse(f"{source} is wrong at {place}", fix=f"make it {expected}")
    for name, fields in document["servers"].items():
        server = _server(name, fields, set())
        literals = [f"{key}: {header.text}" for key, header in server.headers.items() if not header.variable]
        if secrets.arguments_hold_secret([name, server.url or "", *server.argv, *literals, *server.variables]):
            raise Misuse(
                f"{source} seems to hold a secret" + ("" if secrets.arguments_hold_secret([name]) else f" in {name}"),
                fix="export it as a variable, and give only that variable's name: see `tfx mcp add --help`",
            )
        if not _NAME.fullmatch(name):
            raise Misuse(f"{source} has a name that a CLI would refuse", fix="use up to 64 letters, digits, - and _")


def hub_command() -> list[str]:
    """The command that starts triflux's MCP server.

    It uses a path that survives updates, since another `tfx` may come first on PATH.
    """
    if not (root := _lasting_root()):
        raise TfxError(
            "triflux is not installed at a stable path yet", fix="run `tfx setup`, then run this command again"
        )
    return _hub_command(root)


def _lasting_root() -> Path | None:
    if stable_copy.record():
        return Path(stable_copy.folder())
    origin = staging.running_origin()
    return Path(origin.path) if origin.kind == "clone" else None


def _hub_command(root: Path) -> list[str]:
    return [str(Path(root, "bin", "tfx.cmd" if system.IS_WINDOWS else "tfx")), "hub", "stdio"]


def hub_variables() -> list[str]:
    """The variables set here that change triflux's folders or settings.

    Codex passes on only the variables that it is told to.
    """
    names = {name for name, value in process.inherited_env().items() if value} - {PARENT_JOBS}
    return sorted(name for name in names if name in _FOLDER_VARIABLES or name.startswith("TFX_"))
