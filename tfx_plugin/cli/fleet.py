"""The `tfx fleet` commands: running the Temporal server and the workers."""

import contextlib
import dataclasses
import re
import socket
from pathlib import Path

import click

from tfx_plugin.cli import options, output
from tfx_plugin.cli.output import Command, Group, Output, echo
from tfx_plugin.config import hosts, settings
from tfx_plugin.fleet import extra, git_remote
from tfx_plugin.fleet.messages import WorkerInfo
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.literals import Access
from tfx_plugin.state.text import counted, printable

_worker_options = options.together(
    options.flags("fleet_remote"),
    click.option(
        "--slots", type=click.IntRange(1, 256), default=2, metavar="N", show_default=True,
        help="How many jobs and checks the worker runs at once.",
    ),
    click.option(
        "--access", type=click.Choice(["write", "network", "full"], case_sensitive=False), default="write",
        show_default=True, help="The widest access that the worker gives a model or a check.",
    ),
)  # fmt: skip


@click.group(cls=Group, default="status")
def fleet() -> None:
    """Spread the jobs and checks of `tfx auto --fleet` over many machines."""


@fleet.command(cls=Command)
def install() -> Output:
    """Add Temporal's Python package to triflux's environment."""
    extra.keep()
    return Output({"installed": True}, "The fleet's requirements are installed.")


@fleet.command(cls=Command)
def up() -> Output:
    """Start a local Temporal server in the background, unless it is already running."""
    extra.require()
    from tfx_plugin.fleet import server

    server.up(config := settings.load_fleet())
    return _status(config)


@fleet.command(cls=Command)
def down() -> Output:
    """Stop the local Temporal server. Unfinished jobs continue after the next `tfx fleet up`."""
    extra.require()
    from tfx_plugin.fleet import server

    stopped = server.down()
    return Output({"stopped": stopped}, f"The server {'has stopped' if stopped else 'was not running'}.")


@fleet.command(cls=Command)
def status() -> Output:
    """List the workers, with their lanes and slots."""
    extra.require()
    return _status(settings.load_fleet())


@fleet.command(cls=Command)
@_worker_options
@click.option("--name", metavar="NAME", help="A name that no other worker has.  [default: the host name]")
@click.option("--address", metavar="HOST:PORT", help="The Temporal server. Overrides your config.toml.")
@click.option("--namespace", metavar="NAME", help="The Temporal namespace. Overrides your config.toml.")
@click.option("--tied", is_flag=True, hidden=True)
def worker(
    fleet_remote: str | None, slots: int, access: Access, name: str | None, tied: bool, **overrides: str
) -> Output:
    """Run the fleet's jobs and checks on this machine, with the lanes that are signed in here, until Ctrl-C.

    Whoever can push to the fleet's remote can then run commands here, in a sandbox unless --access is full.
    """
    extra.require()
    from tfx_plugin.fleet.worker import serve, sign_ins

    available = AvailableLanes(settings.load(Path("/")))
    given = {key: value for key, value in overrides.items() if value}
    config = dataclasses.replace(available.settings.fleet, **given)  # type: ignore[arg-type]
    remote = git_remote.resolve_remote(fleet_remote or config.remote)
    machine = re.sub(r"[^\w-]", "-", name or socket.gethostname().partition(".")[0])[:48]
    serve(config, remote, WorkerInfo(machine, slots, access, sign_ins(available)), available, _report, tied=tied)
    return Output({"machine": machine, "stopped": True}, f"{machine} has left the fleet.")


@fleet.command(cls=Command)
@click.argument("host")
@_worker_options
@click.option("--tfx", "program", default="tfx", metavar="PATH", help="Where tfx is on the host, if not on its PATH.")
def join(host: str, fleet_remote: str | None, slots: int, access: Access, program: str) -> Output:
    """Run a worker on HOST from hosts.json, through an SSH tunnel to the server here, until Ctrl-C."""
    extra.require()
    from tfx_plugin.fleet import server, temporal

    found, config = hosts.load().find(host), settings.load_fleet()
    temporal.query_workers(config)
    remote = fleet_remote or git_remote.resolve_remote(config.remote)
    flags = [f"--name={found.name}", f"--fleet-remote={remote}", f"--slots={slots}", f"--access={access}"]
    server.join(found, config, program, flags)
    return Output({"machine": found.name, "stopped": True}, "")


def _report(text: str) -> None:
    # Once its connection has dropped, a worker must still be able to stop its jobs cleanly.
    with contextlib.suppress(OSError):
        echo(printable(text), err=True)


def _status(config: settings.FleetSettings) -> Output:
    from tfx_plugin.fleet import temporal

    workers = temporal.query_workers(config)
    rows = [("worker", _describe(info)) for info in workers]
    hint = [("next", "`tfx fleet worker` joins this machine, `tfx fleet join HOST` another")]
    text = output.rows([("server", f"{config.address}, namespace {config.namespace}"), *(rows or hint)])
    return Output({"address": config.address, "namespace": config.namespace, "workers": workers}, text)


def _describe(info: WorkerInfo) -> str:
    lanes = ", ".join(f"{sign_in.lane} ({sign_in.billing})" for sign_in in info.sign_ins) or "checks only"
    return f"{info.machine} · {counted(info.slots, 'slot')} · up to {info.access} access · {lanes}"
