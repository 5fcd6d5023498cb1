"""`tfx remote`: Claude Code sessions on other machines, and the list of hosts."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Command, Group, Output, echo, rows, style, wants_json
from tfx_plugin.config import hosts
from tfx_plugin.config.hosts import Host
from tfx_plugin.install import hosts as hosts_file
from tfx_plugin.install.hosts import DiscoveredHost
from tfx_plugin.install.user_files import shown
from tfx_plugin.live import remote as sessions
from tfx_plugin.live.remote import Probe, RemoteResult
from tfx_plugin.runs.records import public_fields
from tfx_plugin.state.errors import Misuse, StillRunning
from tfx_plugin.state.text import printable
from tfx_plugin.terminals.remote_session import WORKING, Delivery, RemoteStatus
from tfx_plugin.terminals.shell import LOCAL

_VERB_FLAGS = {
    "--list": ["list"], "--probe": ["probe"], "--attach": ["attach"], "--send": ["send"], "--kill": ["stop"],
    "--capture": ["monitor"], "--wait": ["monitor", "--wait"], "--monitor": ["monitor", "--follow"],
}  # fmt: skip
_command = click.option(
    "--command", "is_command", is_flag=True, help="Let Claude Code run text that begins with / or ! as a command."
)

_COLOURS = {"idle": "green", "waiting": "yellow", "ended": "red"}
_DELIVERIES = {
    "confirmed": "it arrived",
    "pending": "Claude Code will read it once it has started",
    "unknown": "it is not known whether it arrived; look before you send it again",
}
_PARTIAL = 3


class _Remote(Group):
    """Also accepts the Node triflux's flags, such as --list, in place of subcommands."""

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
    """Start, monitor and message Claude Code on another machine, over SSH.

    SESSION is HOST:NAME, or a NAME on the default host.
    """


def _where(function: Callable[..., Output]) -> Callable[..., Output]:
    function = click.option("--local", is_flag=True, help="On this machine, without ssh.")(function)
    return click.option("--host", metavar="HOST", help="A name, alias or address from hosts.json.")(function)


@remote.command(cls=Command)
@click.argument("name", required=False)
@click.option("--address", metavar="[USER@]HOST", help="What you would give ssh.  [default: NAME]")
@click.option("--dir", "directory", metavar="PATH", help="Where its sessions start.  [default: ~]")
@click.option(
    "--os",
    "system",
    type=click.Choice(list(hosts.SYSTEMS), case_sensitive=False),
    help="Its operating system.  [default: linux]",
)
@click.option("--alias", "aliases", metavar="NAME", multiple=True, help="Another name for it. Repeat for several.")
@click.option(
    "--default", "as_default", is_flag=True, help="Make it the default host. The first host you add is the default."
)
def add(
    name: str | None,
    address: str | None,
    directory: str | None,
    system: str | None,
    aliases: tuple[str, ...],
    as_default: bool,
) -> Output:
    """Add or change a host. Without NAME, choose from the hosts in ~/.ssh/config and Tailscale."""
    if name is None:
        only_lists = wants_json() or not sys.stdin.isatty()
        if only_lists and (address or directory or system or aliases or as_default):
            message = "without NAME and a terminal to ask in, this only lists hosts, so its options have no effect"
            raise Misuse(message, fix="name the host: tfx remote add NAME")
        offers = hosts_file.discover()
        if only_lists:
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


@remote.command(cls=Command)
@click.argument("named", metavar="[HOST]", required=False)
@_where
def probe(named: str | None, host: str | None, local: bool) -> Output:
    """Log in to a host, and look for tmux and the CLIs as `start` does."""
    return _probe_output(sessions.probe(_host(named, host, local)))


@remote.command(cls=Command)
@click.argument("named", metavar="[HOST]", required=False)
@_where
@click.option("--prompt", metavar="TEXT", help="Its first prompt. `-` reads standard input.")
@_command
@click.option("--dir", "directory", metavar="PATH", help="A folder on the host.  [default: the host's default_dir]")
@click.option("--name", metavar="NAME", help="A name for the session.  [default: a random one]")
@click.option("--handoff", type=Path, metavar="FILE", help="A local text file to put before the prompt.")
@click.option("--transfer", type=Path, metavar="FILE", multiple=True, help="A file to copy there. Repeat for several.")
@click.option("--no-attach", is_flag=True, help="Do not attach to the session. This is the default without a terminal.")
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
    if is_command and not (prompt or handoff):
        raise Misuse("--command has no effect without a prompt", fix="add --prompt, or drop --command")
    target = _host(named, host, local)
    first_prompt = sessions.build_first_prompt(
        options.read_task([prompt or ""]), handoff, transfer, is_command=is_command
    )
    result = sessions.start(target, name, directory, first_prompt)
    if _has_terminal() and not no_attach and result.status.state != "ended":
        return _attach(target, result.status.session.rpartition(":")[2])
    return _started_output(result)


@remote.command("list", cls=Command)
@_where
def list_sessions(host: str | None, local: bool) -> Output:
    """List the sessions of every host, or of one."""
    return _listing_output(*sessions.listing(_host(None, host, local) if host or local else None))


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
    return _sent_output(f"{target.name}:{name}", delivery)


@remote.command(cls=Command)
@click.argument("session")
@_where
@click.option("--wait", is_flag=True, help="First wait until the session finishes working.")
@click.option("--timeout", type=click.FloatRange(min=0), default=540, metavar="SECONDS", show_default=True,
              help="With --wait, exit with code 75 after this long.")  # fmt: skip
@click.option(
    "--follow", is_flag=True, help="Show each new state and answer, until the session ends or you press Ctrl-C."
)
def monitor(session: str, host: str | None, local: bool, wait: bool, timeout: float, follow: bool) -> Output:
    """Show a session's state, last answer and screen."""
    if wait and follow:
        raise Misuse("--wait has no effect with --follow, which runs until the session ends", fix="drop one of them")
    if not wait and click.get_current_context().get_parameter_source("timeout") is not ParameterSource.DEFAULT:
        raise Misuse("--timeout has no effect without --wait", fix="use it with --wait, or drop it")
    target, name = _session(session, host, local)
    if follow:
        result = sessions.follow(target, name, lambda update: echo(_update_text(update), err=wants_json()))
    else:
        result = sessions.monitor(target, name, timeout if wait else 0)
    return _monitor_output(result, waited=wait)


@remote.command(cls=Command)
@click.argument("session")
@_where
def stop(session: str, host: str | None, local: bool) -> Output:
    """End a session. Its files and its transcript stay on the host."""
    return _stopped_output(sessions.stop(*_session(session, host, local)))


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
    return Output({}, _reattach_hint(f"{host.name}:{name}"), min(abs(code), 1))


def _menu(offers: list[DiscoveredHost]) -> list[str]:
    return [
        f"{n:3}  {printable(offer.name)}  {style(offer.source, dim=True)}" for n, offer in enumerate(offers, start=1)
    ]


def _choose(offers: list[DiscoveredHost]) -> DiscoveredHost:
    for line in _menu(offers):
        echo(line, err=True)
    answer = click.prompt("A number, or [USER@]HOST" if offers else "[USER@]HOST", err=True).strip()
    choices = {key: offer for n, offer in enumerate(offers, start=1) for key in (str(n), offer.name)}
    if answer.isdecimal() and answer not in choices:
        raise Misuse(f"{answer} is not on the list", fix="run `tfx remote add` again")
    return choices.get(answer) or DiscoveredHost(answer, answer, "typed")


def _require_usable(name: str, *words: str) -> None:
    if name.casefold() == LOCAL.name:
        raise Misuse(f"'{name}' always means this machine", fix="choose another name")
    try:
        for word in (name, *words):
            hosts.require_plain(word)
    except ValueError as error:
        raise Misuse(str(error), fix="use letters, digits, dots and dashes") from None


def _probe_output(found: Probe) -> Output:
    heading = f"{style(found.host, bold=True)}  {printable(found.system)}, {found.latency_ms} ms"
    problems = [("error", f"{name} was not found: install it there, or put it on the PATH") for name in found.missing]
    return Output(found, f"{heading}\n{rows([*found.programs.items(), *problems])}", 1 if found.missing else 0)


def _started_output(result: RemoteResult) -> Output:
    status = result.status
    if status.state == "ended":
        return _monitor_output(result, waited=True)
    details = [("prompt", _DELIVERIES[result.delivery])] if result.delivery else []
    text = f"{_heading(status)}\n{rows([*details, _next_step(status)])}"
    return Output(_data(result), text, _PARTIAL if result.delivery == "unknown" else 0)


def _listing_output(statuses: Sequence[RemoteStatus], problems: Sequence[str]) -> Output:
    width = max((len(status.session) for status in statuses), default=0)
    lines = [_heading(status, width) for status in statuses] or ["No sessions."]
    lines += [rows([("note", problem)]) for problem in problems]
    sessions = [{key: value for key, value in public_fields(status).items() if key != "screen"} for status in statuses]
    return Output({"sessions": sessions, "notices": problems}, "\n".join(lines), _PARTIAL if problems else 0)


def _sent_output(session: str, delivery: Delivery) -> Output:
    text = f"Sent to {session}: {_DELIVERIES[delivery]}. `tfx remote monitor {session} --wait` shows what follows."
    return Output(
        {"session": session, "delivery": delivery}, printable(text), 0 if delivery == "confirmed" else _PARTIAL
    )


def _monitor_output(result: RemoteResult, *, waited: bool) -> Output:
    status = result.status
    code = 1 if status.state == "ended" else StillRunning.exit_code if status.state in WORKING else 0
    details = [("screen", _compact(status.screen)), *([("answer", result.answer)] if result.answer else [])]
    return Output(_data(result), f"{_heading(status)}\n{rows([*details, _next_step(status)])}", code if waited else 0)


def _update_text(result: RemoteResult) -> str:
    is_answered = result.status.state == "idle" and result.answer
    return _heading(result.status) + (f"\n{rows([('answer', result.answer or '')])}" if is_answered else "")


def _stopped_output(status: RemoteStatus) -> Output:
    resume = (
        f" On that host, `claude --resume {status.conversation}` resumes the conversation."
        if status.conversation
        else ""
    )
    return Output(
        {"stopped": status.session, "conversation": status.conversation},
        printable(f"Stopped {status.session}.{resume}"),
    )


def _reattach_hint(session: str) -> str:
    return printable(f"To go back: tfx remote attach {session}")


def _data(result: RemoteResult) -> dict[str, object]:
    status = {**public_fields(result.status), "screen": _compact(result.status.screen)}
    return {**status, "answer": result.answer, "delivery": result.delivery}


def _heading(status: RemoteStatus, width: int = 0) -> str:
    state = style(status.state + (f" ({status.waiting_for})" if status.waiting_for else ""), _COLOURS.get(status.state))
    return f"{style(status.session.ljust(width), bold=True)}  {state}  {printable(status.directory or '')}".rstrip()


def _next_step(status: RemoteStatus) -> tuple[str, str]:
    verb = {"idle": "send", "busy": "monitor --wait", "ended": "stop"}.get(status.state, "attach")
    return "next", f"tfx remote {verb} {status.session}" + (" TEXT" if verb == "send" else "")


def _compact(screen: str) -> str:
    """The pane is 200 columns by 50 lines, most of them empty."""
    lines = (re.sub(r"(─{40})─+|( {40}) +", r"\1\2", line.rstrip()) for line in screen.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
