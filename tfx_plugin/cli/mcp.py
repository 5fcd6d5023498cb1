"""Commands on the registry of MCP servers."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from tfx_plugin.cli.output import Command, Output, style
from tfx_plugin.install.mcp import own_server, placing, registry
from tfx_plugin.install.mcp.placing import Placement
from tfx_plugin.install.mcp.registry import Server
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
    """Show the registry, and how each server stands in each CLI."""
    servers = registry.load()
    return _output(servers, placing.survey(servers))


@mcp.command(cls=Command)
@click.argument("name")
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--hub", is_flag=True, help="The server is triflux itself, so that the CLIs can delegate.")
@click.option("--url", metavar="URL", help="The address of an HTTP server.")
@click.option("--bearer", metavar="VARIABLE", help="The variable that holds its bearer token.")
@click.option("--header", "headers", metavar="HEADER=VARIABLE", multiple=True, help="A header, read from a variable.")
@click.option("--env", "variables", metavar="VARIABLE", multiple=True, help="A variable to pass to COMMAND.")
@click.option(
    "--cli",
    "targets",
    type=click.Choice(registry.TARGETS, case_sensitive=False),
    multiple=True,
    help="Only for this CLI.",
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
    if bool(url) + bool(argv) + hub != 1:
        raise Misuse("a server has either a URL or a command", fix="give one of --url URL, --hub and -- COMMAND")
    if hub:
        argv, variables = own_server.argv(), [*own_server.variables(), *variables]
    if variables if url else (bearer or headers):
        raise Misuse("--env goes with a command, --bearer and --header with --url", fix="leave the other kind out")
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
    placing.add(name, {key: value for key, value in (fields | {"targets": list(targets)}).items() if value})
    return _sync()


@mcp.command(cls=Command)
@click.argument("name")
def remove(name: str) -> Output:
    """Remove a server from the registry, and sync."""
    placing.remove(name)
    return _sync()


@mcp.command(cls=Command)
def sync() -> Output:
    """Bring each CLI in step with the registry. Servers that you set up yourself are left alone."""
    return _sync()


def _sync() -> Output:
    placements = placing.sync()
    tried = [found.state == "failed" for found in placements if found.state != "skipped"]
    exit_code = 0 if not any(tried) else 1 if all(tried) else _PARTIAL
    return _output(registry.load(), placements, exit_code)


def _output(servers: Mapping[str, Server], placements: Sequence[Placement], exit_code: int = 0) -> Output:
    clis: dict[str, dict[str, Any]] = {name: {} for name in servers}
    for found in placements:
        clis.setdefault(found.server, {})[found.cli] = {"state": found.state, "reason": found.reason}
    rows = [{"name": name, **_reach(servers.get(name)), "clis": clis[name]} for name in sorted(clis)]
    lines = [line for row in rows for line in _lines(row)]
    if any(found.is_pending for found in placements):
        lines.append("\nRun `tfx mcp sync` to bring the CLIs in step.")
    text = "\n".join(lines) or "The registry is empty. Add a server with `tfx mcp add`."
    return Output({"registry": str(registry.path()), "servers": rows}, text, exit_code)


def _reach(server: Server | None) -> dict[str, Any]:
    if server is None:
        return {"url": None, "command": None, "unset": []}
    unset = [variable for variable in server.variables if not os.environ.get(variable)]
    return {"url": server.url, "command": server.argv or None, "unset": unset}


def _lines(row: Mapping[str, Any]) -> Iterator[str]:
    reach = row["url"] or shlex.join(row["command"] or []) or "not in the registry"
    yield f"{style(row['name'], bold=True)}  {style(reach, dim=True)}"
    for cli, found in row["clis"].items():
        reason = f": {found['reason']}" if found["reason"] else ""
        yield f"  {cli:<12} {style(found['state'], _COLOURS.get(found['state']))}{style(reason, dim=True)}"
    for variable in row["unset"]:
        yield f"  {style('warning:', 'yellow')} {variable} is not set here; export it before you start a CLI"
