"""Commands on the fleet: its server, and its workers."""

import contextlib
import dataclasses
import re
import socket
from pathlib import Path

import click

from tfx_plugin.cli import options, views
from tfx_plugin.cli.output import Command, Group, Output, echo
from tfx_plugin.config import hosts, settings
from tfx_plugin.fleet import depot, extra
from tfx_plugin.fleet.messages import Offer
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.literals import Access
from tfx_plugin.state.text import counted, printable

_offering = options.together(
    options.flags("fleet_remote"),
    click.option(
        "--slots", type=click.IntRange(1, 256), default=2, metavar="N", show_default=True,
        help="How many jobs and checks it takes at once.",
    ),
    click.option(
        "--access", type=click.Choice(["write", "network", "full"], case_sensitive=False), default="write",
        show_default=True, help="The most that a model may have there. Checks run outside any sandbox.",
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
    """Start a Temporal server on loopback in the background, unless it is running."""
    extra.require()
    from tfx_plugin.fleet import server

    server.up(wanted := settings.load_fleet())
    return _status(wanted)


@fleet.command(cls=Command)
def down() -> Output:
    """Stop that server. Its jobs go on after the next `up`."""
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
@_offering
@click.option("--name", metavar="NAME", help="Unique in the fleet.  [default: the host name]")
@click.option("--address", metavar="HOST:PORT", help="The Temporal server, in place of the one in your config.toml.")
@click.option("--namespace", metavar="NAME", help="Its namespace, likewise.")
@click.option("--tied", is_flag=True, hidden=True)
def worker(fleet_remote: str | None, slots: int, access: Access, name: str | None, tied: bool, **server: str) -> Output:
    """Offer this machine and the lanes that are signed in here, until Ctrl-C.

    Whoever can push to the fleet's remote can then run commands here, with your rights.
    """
    extra.require()
    from tfx_plugin.fleet.worker import serve, sign_ins

    available = AvailableLanes(settings.load(Path("/")))
    given = {key: value for key, value in server.items() if value}
    wanted = dataclasses.replace(available.settings.fleet, **given)  # type: ignore[arg-type]
    remote = depot.reachable(fleet_remote or wanted.remote)
    machine = re.sub(r"[^\w-]", "-", name or socket.gethostname().partition(".")[0])[:48]
    serve(wanted, remote, Offer(machine, slots, access, sign_ins(available)), available, _say, tied=tied)
    return Output({"machine": machine, "stopped": True}, f"{machine} has left the fleet.")


@fleet.command(cls=Command)
@click.argument("host")
@_offering
@click.option("--tfx", "program", default="tfx", metavar="PATH", help="Where tfx is on the host, if not on its PATH.")
def join(host: str, fleet_remote: str | None, slots: int, access: Access, program: str) -> Output:
    """Run a worker on HOST from hosts.json, through an SSH tunnel to the server here, until Ctrl-C."""
    extra.require()
    from tfx_plugin.fleet import joining, link

    found, wanted = hosts.load().find(host), settings.load_fleet()
    link.survey(wanted)
    remote = fleet_remote or depot.reachable(wanted.remote)
    flags = [f"--name={found.name}", f"--fleet-remote={remote}", f"--slots={slots}", f"--access={access}"]
    joining.join(found, wanted, program, flags)
    return Output({"machine": found.name, "stopped": True}, "")


def _say(text: str) -> None:
    # Once its connection has dropped, a worker must still stop its jobs in order.
    with contextlib.suppress(OSError):
        echo(printable(text), err=True)


def _status(wanted: settings.FleetSettings) -> Output:
    from tfx_plugin.fleet import link

    offers = link.survey(wanted)
    workers = [("worker", _offer(offer)) for offer in offers]
    nobody = [("next", "`tfx fleet worker` joins this machine, `tfx fleet join HOST` another")]
    text = views.rows([("server", f"{wanted.address}, namespace {wanted.namespace}"), *(workers or nobody)])
    return Output({"address": wanted.address, "namespace": wanted.namespace, "workers": offers}, text)


def _offer(offer: Offer) -> str:
    lanes = ", ".join(f"{sign_in.lane} ({sign_in.billing})" for sign_in in offer.sign_ins) or "checks only"
    return f"{offer.machine} · {counted(offer.slots, 'slot')} · up to {offer.access} access · {lanes}"
