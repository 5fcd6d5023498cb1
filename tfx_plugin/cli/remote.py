"""Commands on Claude Code sessions on other machines."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import click

from tfx_plugin.cli import options, remote_views
from tfx_plugin.cli.output import Command, Group, Output, echo, wants_json
from tfx_plugin.cli.remote_add import add
from tfx_plugin.config.hosts import Host
from tfx_plugin.live import remote as sessions
from tfx_plugin.live import remote_parcel
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals.login import LOCAL

_VERB_FLAGS = {
    "--list": ["list"], "--probe": ["probe"], "--attach": ["attach"], "--send": ["send"], "--kill": ["stop"],
    "--capture": ["monitor"], "--wait": ["monitor", "--wait"], "--monitor": ["monitor", "--follow"],
    "--stop-daemon": ["stop-daemon"],
}  # fmt: skip
_command = click.option(
    "--command", "is_command", is_flag=True, help="Let Claude Code run a text that begins with / or !."
)


class _Remote(Group):
    """The Node triflux has flags where this has verbs."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = 0
        while at < len(args) and args[at] in ("--host", "--local", "--json"):
            at += 2 if args[at] == "--host" else 1
        flag, _, value = "".join(args[at : at + 1]).partition("=")
        if flag in _VERB_FLAGS:
            args = [*_VERB_FLAGS[flag], *args[:at], *filter(None, [value]), *args[at + 1 :]]
        elif flag in self.commands:
            args = [flag, *args[:at], *args[at + 1 :]]
        elif args in ([], ["--json"]):
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Remote, default="start")
def remote() -> None:
    """Start, watch and steer Claude Code on another machine, over SSH.

    SESSION is HOST:NAME, or a NAME on the default host.
    """


def _where(function: Callable[..., Output]) -> Callable[..., Output]:
    function = click.option("--local", is_flag=True, help="On this machine, without ssh.")(function)
    return click.option("--host", metavar="HOST", help="A name, alias or address from hosts.json.")(function)


remote.add_command(add)


@remote.command(cls=Command)
@click.argument("named", metavar="[HOST]", required=False)
@_where
def probe(named: str | None, host: str | None, local: bool) -> Output:
    """Log in to a host, and look for tmux and the CLIs as `start` does."""
    return remote_views.probe(sessions.probe(_host(named, host, local)))


@remote.command(cls=Command)
@click.argument("named", metavar="[HOST]", required=False)
@_where
@click.option("--prompt", metavar="TEXT", help="Its first prompt. `-` reads standard input.")
@_command
@click.option("--dir", "directory", metavar="PATH", help="A folder on the host.  [default: the host's default_dir]")
@click.option("--name", metavar="NAME", help="What to call the session.  [default: a random one]")
@click.option("--handoff", type=Path, metavar="FILE", help="A text file here, to go before the prompt.")
@click.option("--transfer", type=Path, metavar="FILE", multiple=True, help="A file to copy there. Repeat for several.")
@click.option("--no-attach", is_flag=True, help="Stay in this shell, as it does anyway without a terminal.")
def start(
    named: str | None,
    host: str | None,
    local: bool,
    prompt: str | None,
    directory: str | None,
    name: str | None,
    handoff: Path | None,
    transfer: tuple[Path, ...],
    no_attach: bool,
    is_command: bool,
) -> Output:
    """Start Claude Code in tmux on a host, with that host's own settings and permissions."""
    target = _host(named, host, local)
    parcel = remote_parcel.pack(options.read_task([prompt or ""]), handoff, transfer, is_command=is_command)
    report = sessions.start(target, name, directory, parcel)
    if _has_terminal() and not no_attach and report.look.state != "ended":
        return _attach(target, report.look.session.rpartition(":")[2])
    return remote_views.started(report)


@remote.command("list", cls=Command)
@_where
def list_sessions(host: str | None, local: bool) -> Output:
    """List the sessions of every host, or of one."""
    return remote_views.listing(*sessions.listing(_host(None, host, local) if host or local else None))


@remote.command(cls=Command)
@click.argument("session")
@_where
def attach(session: str, host: str | None, local: bool) -> Output:
    """Open a session in this terminal. Ctrl-B, then D, leaves it running."""
    target, name = _session(session, host, local)
    if not _has_terminal():
        raise Misuse("attaching needs a terminal", fix=f"run `tfx remote attach {target.name}:{name}` in one")
    return _attach(target, name)


@remote.command(cls=Command)
@click.argument("session")
@click.argument("words", metavar="TEXT", nargs=-1)
@_where
@_command
@click.option("--timeout", type=click.FloatRange(min=0), default=60, metavar="SECONDS", show_default=True,
              help="How long to wait for a busy session.")  # fmt: skip
def send(
    session: str, words: tuple[str, ...], host: str | None, local: bool, is_command: bool, timeout: float
) -> Output:
    """Send a prompt once the session is idle, and confirm that it arrived. `-` reads standard input."""
    target, name = _session(session, host, local)
    delivery = sessions.send(target, name, options.read_task(words), timeout, is_command=is_command)
    return remote_views.sent(f"{target.name}:{name}", delivery)


@remote.command(cls=Command)
@click.argument("session")
@_where
@click.option("--wait", is_flag=True, help="First wait until it stops working.")
@click.option("--timeout", type=click.FloatRange(min=0), default=540, metavar="SECONDS", show_default=True,
              help="How long --wait waits, before exit 75.")  # fmt: skip
@click.option("--follow", is_flag=True, help="Show each new state and answer, until it ends or Ctrl-C.")
def monitor(session: str, host: str | None, local: bool, wait: bool, timeout: float, follow: bool) -> Output:
    """Show a session's state, last answer and screen."""
    target, name = _session(session, host, local)
    if follow:
        report = sessions.follow(target, name, lambda news: echo(remote_views.news(news), err=wants_json()))
    else:
        report = sessions.monitor(target, name, timeout if wait else 0)
    return remote_views.watched(report, waited=wait)


@remote.command(cls=Command)
@click.argument("session")
@_where
def stop(session: str, host: str | None, local: bool) -> Output:
    """End a session. Its files and its transcript stay on the host."""
    return remote_views.stopped(sessions.stop(*_session(session, host, local)))


@remote.command(cls=Command, hidden=True)
def stop_daemon() -> Output:
    """For scripts written for the Node triflux."""
    return Output({"stopped": None}, "There is no daemon to stop.")


def _host(named: str | None, flagged: str | None, local: bool) -> Host:
    words = [word for word in (named, flagged, LOCAL.name if local else None) if word is not None]
    if "" in words:
        raise Misuse("the host's name is empty", fix="name a host, or leave it out for the default one")
    first, *others = [sessions.find_host(word) for word in words] or [sessions.find_host(None)]
    if any(other != first for other in others):
        raise Misuse(f"more than one host was named: {', '.join(words)}", fix="name one")
    return first


def _session(session: str, host: str | None, local: bool) -> tuple[Host, str]:
    named, colon, name = session.rpartition(":")
    return _host(named if colon else None, host, local), name


def _has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1) and not wants_json()


def _attach(host: Host, name: str) -> Output:
    code = subprocess.call(sessions.attach_argv(host, name))
    return Output({}, remote_views.way_back(f"{host.name}:{name}"), min(abs(code), 1))
