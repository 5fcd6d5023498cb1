"""The `tfx hub` commands: the MCP server and the dashboard."""

import webbrowser

import click

from tfx_plugin.cli import options, output
from tfx_plugin.cli.output import Command, Group, Output, echo
from tfx_plugin.hub import process
from tfx_plugin.runs.process import HUB_TOKEN
from tfx_plugin.state.errors import Misuse, TfxError


@click.group(cls=Group, default="status")
def hub() -> None:
    """Use triflux from any MCP client, and see every run in a browser."""


@hub.command(cls=Command)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="PORT",
    help=f"The port on 127.0.0.1; 0 takes any free one.  [default: {process.PORT}]",
)  # fmt: skip
@click.option("--socket", "on_socket", is_flag=True, help="Listen on a Unix socket instead. Browsers cannot use it.")
def start(port: int | None, on_socket: bool) -> Output:
    """Start the hub in the background, unless it is already running."""
    if on_socket and port is not None:
        raise Misuse("--socket cannot be combined with --port", fix="drop one of them")
    started = process.start(None if on_socket else process.PORT if port is None else port)
    is_on_other_port = port is not None and (started.socket or (port and not started.url.endswith(f":{port}")))
    if is_on_other_port or (on_socket and not started.socket):
        raise Misuse(f"the hub is already running at {started.socket or started.url}", fix="run `tfx hub stop` first")
    return _output(started)


@hub.command(cls=Command)
def stop() -> Output:
    """Stop the hub. The runs that it started continue."""
    stopped = bool(process.stop())
    return Output({"running": False, "stopped": stopped}, f"The hub {'has stopped' if stopped else 'was not running'}.")


@hub.command(cls=Command)
def status() -> Output:
    """Say whether the hub is running, and where."""
    if found := process.running():
        return _output(found)
    return Output({"running": False}, "The hub is not running. Start it with `tfx hub start`.")


@hub.command("open", cls=Command)
@click.option("--no-browser", is_flag=True, help="Only print the sign-in link.")
def open_dashboard(no_browser: bool) -> Output:
    """Open the dashboard in your browser, and sign it in."""
    from tfx_plugin.hub import sign_in

    if not (found := process.running()):
        raise TfxError("the hub is not running", fix="start it with `tfx hub start`")
    if found.socket:
        raise TfxError(
            "the hub is on a Unix socket, which a browser cannot use", fix="run `tfx hub stop`, then `tfx hub start`"
        )
    link = sign_in.new_link(found.url)
    if not no_browser and webbrowser.open(link):
        return Output({"opened": True, "link": None}, f"Opened {found.url}/dashboard in your browser.")
    echo(f"Open this link within {sign_in.CODE_SECONDS // 60} minutes. It works once.", err=True)
    return Output({"opened": False, "link": link}, link)


@hub.command()
def stdio() -> None:
    """Serve one MCP client on standard input and output. It needs no running hub, and no token."""
    from tfx_plugin.hub import server

    server.over_stdio(options.here())


def _output(found: process.Hub) -> Output:
    rows = [
        ("hub", f"running, as process {found.pid}"),
        ("mcp", f"{found.url}/mcp"),
        ("socket", found.socket) if found.socket else ("browser", "`tfx hub open` shows the dashboard"),
        ("token", f"in {found.token_path or HUB_TOKEN}"),
    ]
    return Output({"running": True, **vars(found)}, output.rows(rows))
