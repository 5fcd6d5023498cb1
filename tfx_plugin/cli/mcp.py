"""Commands on the registry of MCP servers."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from tfx_plugin.cli.output import Command, Output, style
from tfx_plugin.install.mcp import registry, sync
from tfx_plugin.install.mcp.registry import Server
from tfx_plugin.install.mcp.sync import ServerStatus
from tfx_plugin.state.errors import Misuse

_COLOURS = {
    **dict.fromkeys(["synced", "added", "updated", "removed"], "green"),
    **dict.fromkeys(["missing", "stale", "leftover", "yours"], "yellow"),
    "failed": "red",
}
_PARTIAL = 3


@click.group()
def mcp() -> None:
    """Keep one list of MCP servers, and give it to every CLI."""


@mcp.command("list", cls=Command)
def list_servers() -> Output:
    """Show the registry, and the state of each server in each CLI."""
    servers = registry.load()
    return _output(servers, sync.compare(servers))


@mcp.command(cls=Command)
@click.argument("name")
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--hub", is_flag=True, help="Add triflux's own server, so that the CLIs can delegate work.")
@click.option("--url", metavar="URL", help="The address of an HTTP server.")
@click.option("--bearer", metavar="VARIABLE", help="The variable that holds its bearer token.")
@click.option("--header", "headers", metavar="HEADER=VARIABLE", multiple=True, help="A header, read from a variable.")
@click.option("--env", "variables", metavar="VARIABLE", multiple=True, help="A variable to pass to COMMAND.")
@click.option(
    "--cli",
    "targets",
    type=click.Choice(registry.TARGETS, case_sensitive=False),
    multiple=True,
    help="Add the server only to this CLI. Can be repeated.",
)
def add(
    name: str,
    argv: Sequence[str],
    hub: bool,
    url: str | None,
    bearer: str | None,
    headers: Sequence[str],
    variables: Sequence[str],
    targets: Sequence[str],
) -> Output:
    """Add a server to the registry, and sync.

    Give a secret by the name of its environment variable, never by its value.

    \b
    tfx mcp add docs --url https://mcp.example/mcp --bearer DOCS_TOKEN
    tfx mcp add search --env SEARCH_KEY -- npx -y search-server
    tfx mcp add triflux --hub
    """
    if "" in (url, bearer):
        raise Misuse("--url and --bearer cannot be empty", fix="give the flag a value, or leave it out")
    if bool(url) + bool(argv) + hub != 1:
        raise Misuse("a server has either a URL or a command", fix="give one of --url URL, --hub and -- COMMAND")
    if hub:
        argv, variables = registry.hub_command(), [*registry.hub_variables(), *variables]
    if variables if url else (bearer or headers):
        raise Misuse(
            "--env goes with a command, --bearer and --header with --url", fix="remove the flags that do not apply"
        )
    header_names = [pair.partition("=")[0].lower() for pair in headers] + (["authorization"] if bearer else [])
    if len(set(header_names)) < len(header_names):
        raise Misuse("a header is set more than once", fix="give each header once; --bearer sets Authorization")
    fields: dict[str, Any]
    if url:
        sources = {header: {"env": variable} for header, _, variable in (pair.partition("=") for pair in headers)}
        sources |= {"Authorization": {"env": bearer, "prefix": "Bearer "}} if bearer else {}
        fields = {"transport": "http", "url": url, "headers": sources}
    else:
        env = {variable: {"env": variable} for variable in variables}
        # Each CLI starts the server in whatever folder it is working in.
        program = os.path.abspath(os.path.expanduser(argv[0])) if "/" in argv[0] else argv[0]
        fields = {"transport": "stdio", "command": program, "args": list(argv[1:]), "env": env}
    sync.add(name, {key: value for key, value in (fields | {"targets": list(targets)}).items() if value})
    return _sync()


@mcp.command(cls=Command)
@click.argument("name")
def remove(name: str) -> Output:
    """Remove a server from the registry, and sync."""
    sync.remove(name)
    return _sync()


@mcp.command("sync", cls=Command)
def sync_servers() -> Output:
    """Update each CLI to match the registry. Servers that you set up yourself are left alone."""
    return _sync()


def _sync() -> Output:
    statuses = sync.apply()
    tried = [found.state == "failed" for found in statuses if found.state != "skipped"]
    exit_code = 0 if not any(tried) else 1 if all(tried) else _PARTIAL
    return _output(registry.load(), statuses, exit_code)


def _output(servers: Mapping[str, Server], statuses: Sequence[ServerStatus], exit_code: int = 0) -> Output:
    clis: dict[str, dict[str, Any]] = {name: {} for name in servers}
    for found in statuses:
        clis.setdefault(found.server, {})[found.cli] = {"state": found.state, "reason": found.reason}
    rows = [{"name": name, **_connection(servers.get(name)), "clis": clis[name]} for name in sorted(clis)]
    lines = [line for row in rows for line in _lines(row)]
    if any(found.is_pending for found in statuses):
        lines.append("\nRun `tfx mcp sync` to update the CLIs.")
    text = "\n".join(lines) or "The registry is empty. Add a server with `tfx mcp add`."
    return Output({"registry": str(registry.path()), "servers": rows}, text, exit_code)


def _connection(server: Server | None) -> dict[str, Any]:
    if server is None:
        return {"url": None, "command": None, "unset": []}
    unset = [variable for variable in server.variables if not os.environ.get(variable)]
    return {"url": server.url, "command": server.argv or None, "unset": unset}


def _lines(row: Mapping[str, Any]) -> Iterator[str]:
    address = row["url"] or shlex.join(row["command"] or []) or "not in the registry"
    yield f"{style(row['name'], bold=True)}  {style(address, dim=True)}"
    for cli, found in row["clis"].items():
        reason = f": {found['reason']}" if found["reason"] else ""
        yield f"  {cli:<12} {style(found['state'], _COLOURS.get(found['state']))}{style(reason, dim=True)}"
    for variable in row["unset"]:
        yield f"  {style('warning:', 'yellow')} {variable} is not set here; export it before you start a CLI"
