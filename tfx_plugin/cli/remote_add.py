"""`tfx remote add`, by flags or as a wizard."""

import sys

import click

from tfx_plugin.cli.output import Output, command, echo, style, wants_json
from tfx_plugin.config import hosts
from tfx_plugin.install import hosts as hosts_file
from tfx_plugin.install.hosts import Offer
from tfx_plugin.install.user_files import shown
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable
from tfx_plugin.terminals.login import LOCAL


@command()
@click.argument("name", required=False)
@click.option("--address", metavar="[USER@]HOST", help="What you would give ssh.  [default: NAME]")
@click.option("--dir", "directory", metavar="PATH", help="Where its sessions start.  [default: ~]")
@click.option("--os", "system", type=click.Choice(list(hosts.SYSTEMS), case_sensitive=False), help="[default: linux]")
@click.option("--alias", "aliases", metavar="NAME", multiple=True, help="Another name for it. Repeat for several.")
@click.option("--default", "as_default", is_flag=True, help="Use it when no host is named, as the first one is.")
def add(
    name: str | None,
    address: str | None,
    directory: str | None,
    system: str | None,
    aliases: tuple[str, ...],
    as_default: bool,
) -> Output:
    """Add a host, or change one. Without NAME, offer those of ~/.ssh/config and Tailscale."""
    if name is None:
        offers = hosts_file.offers()
        if wants_json() or not sys.stdin.isatty():
            text = "\n".join([*_menu(offers), "Add a host with `tfx remote add NAME --address [USER@]HOST`."])
            return Output({"offers": offers, "hosts": list(hosts.load().by_name.values())}, text)
        chosen = _choose(offers)
        name, address, system = chosen.name, address or chosen.address, system or chosen.os
        directory = directory or click.prompt("Folder to start in, on that host", default="~", err=True)
    user, _, place = (address or name).rpartition("@")
    name = name.rpartition("@")[2]
    _require_usable(name, place, *filter(None, [user]))
    values = {
        "ssh.host": place if address else None,
        "ssh.user": user,
        "os": hosts.SYSTEMS.get(system or ""),
        "default_dir": directory,
        "aliases": list(aliases),
    }
    host = hosts_file.add(name, {key: value for key, value in values.items() if value}, as_default=as_default)
    text = f"Saved {host.name} in {shown(hosts.path())}. Try it with `tfx remote probe {host.name}`."
    return Output({"host": host, "path": str(hosts.path())}, printable(text))


def _menu(offers: list[Offer]) -> list[str]:
    return [
        f"{n:3}  {printable(offer.name)}  {style(offer.source, dim=True)}" for n, offer in enumerate(offers, start=1)
    ]


def _choose(offers: list[Offer]) -> Offer:
    for line in _menu(offers):
        echo(line, err=True)
    answer = click.prompt("A number, or [USER@]HOST" if offers else "[USER@]HOST", err=True).strip()
    choices = {key: offer for n, offer in enumerate(offers, start=1) for key in (str(n), offer.name)}
    if answer.isdecimal() and answer not in choices:
        raise Misuse(f"{answer} is not on the list", fix="run `tfx remote add` again")
    return choices.get(answer) or Offer(answer, answer, "typed")


def _require_usable(name: str, *words: str) -> None:
    if name.casefold() == LOCAL.name:
        raise Misuse(f"'{name}' always means this machine", fix="choose another name")
    try:
        for word in (name, *words):
            hosts.require_plain(word)
    except ValueError as error:
        raise Misuse(str(error), fix="use letters, digits, dots and dashes") from None
