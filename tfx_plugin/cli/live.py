"""`tfx live`: sessions of Claude Code and Codex that stay open."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from tfx_plugin.cli import options, session_views
from tfx_plugin.cli.output import Group, Output, command, echo
from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root
from tfx_plugin.live import asking, contacts
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.patience import Patience
from tfx_plugin.live.peer import ROUNDS
from tfx_plugin.live.transports import TRANSPORTS
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable

_CLIS = click.Choice(list(contacts.CLIS), case_sensitive=False)
_cli = click.option("--cli", type=_CLIS, help="Consider only this CLI's sessions.")
_session = click.option("-s", "--session", metavar="NAME", help="Its name, or the start of its id.")
_cwd = click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path), default=options.here,
    help="The folder.  [default: this one]",
)  # fmt: skip
_timeout = click.option(
    "--timeout", type=click.FloatRange(min=0), default=540, metavar="SECONDS", show_default=True,
    help="How long to wait for an answer.",
)  # fmt: skip


@click.group(cls=Group, default="board")
def live() -> None:
    """Start, ask and lead sessions of Claude Code and Codex that stay open.

    Without --session, a command takes the only session there is, or the only one in the folder.
    """


@command()
@click.option("--cli", type=_CLIS, required=True)
@click.option("-s", "--session", "name", metavar="NAME", help="What to call it.")
@_cwd
@click.option("--role", metavar="ROLE", shell_complete=options.complete_role, help="Gives its model, and its duties.")
@click.option("--model", metavar="MODEL", help="In place of the role's model, or the CLI's own.")
@click.option("--brief", "--prompt", default="", metavar="TEXT", help="Its first message. `-` reads standard input.")
@click.option("--worktree", is_flag=True, help="Give it a worktree of its own, made from your files as they are.")
def start(brief: str, **given: Any) -> Output:
    """Start a session in tmux, with the CLI's normal permissions. It does not wait for the brief's answer."""
    from tfx_plugin.live import lifecycle

    wanted = lifecycle.Wanted(brief=options.read_task([brief]), **given)
    if brief and not wanted.brief.strip():
        raise Misuse("the brief is empty", fix="write one, or drop --brief")
    return session_views.started(lifecycle.start(wanted, _available(wanted.cwd), Patience(0)))


@command()
@click.argument("words", metavar="TEXT", nargs=-1)
@_session
@_cli
@_cwd
@click.option(
    "--thread", metavar="ID|auto", help="A Codex thread; auto is the only one, or the only one in the folder."
)
@click.option("--prompt", metavar="TEXT", help="The same as TEXT.")
@click.option(
    "--transport", type=click.Choice(TRANSPORTS, case_sensitive=False), default="auto",
    help="Use this one alone.  [default: the CLI's own, else tmux]",
)  # fmt: skip
@click.option(
    "--from", "sender", default="triflux", metavar="NAME", show_default=True, help="Who it is said to be from."
)
@click.option("--request-id", metavar="ID", help="Your own id for it. A repeat with the same id sends nothing again.")
@click.option("--no-wait", is_flag=True, help="Return once it has arrived; `wait` gets the answer.")
@_timeout
def ask(words: tuple[str, ...], prompt: str | None, no_wait: bool, timeout: float, **given: Any) -> Output:
    """Send TEXT to a session once it is idle, and print its answer. With `-`, TEXT is read from standard input."""
    if words and prompt:
        raise Misuse("there is both TEXT and --prompt", fix="give one; name the session with --session")
    text = options.read_task(words or [prompt or ""])
    message = asking.Message(text, given["sender"], given["transport"], given["request_id"])
    return session_views.exchange(asking.ask(_addressee(**given), message, Patience(timeout), wants_answer=not no_wait))


@command()
@click.option("--request-id", metavar="ID", help="By default the latest to the session.")
@_session
@_cli
@_cwd
@_timeout
def wait(request_id: str | None, session: str | None, cli: str | None, cwd: Path, timeout: float) -> Output:
    """Print the answer to an earlier request."""
    return session_views.exchange(asking.wait(asking.find(request_id, session, cli, cwd), Patience(timeout)))


@command()
@click.option("-s", "--session", metavar="NAME", required=True)
@_cli
def stop(session: str, cli: str | None) -> Output:
    """End a session that triflux started. A worktree stays if it holds anything that has not landed."""
    from tfx_plugin.live import lifecycle

    contact = contacts.find(session, cli, options.here())
    return session_views.stopped(contact.name, lifecycle.stop(contact))


@command("list-sessions")
@_cli
def list_sessions(cli: str | None) -> Output:
    """List the open sessions, those that you started yourself included."""
    return session_views.listing([contact for contact in contacts.every(cli) if contact.status != "ended"])


@command()
def board() -> Output:
    """Show who is doing what: role, model, latest request and unmerged files."""
    return session_views.board()


@command()
@click.option("-s", "--session", metavar="NAME", required=True)
@options.flags("check", "timeout")
def merge(session: str, check: str | None, timeout: float | None) -> Output:
    """Land a session's worktree in your files, if it merges cleanly and the check passes on the result."""
    from tfx_plugin.cli.start import started
    from tfx_plugin.flows import live_merge
    from tfx_plugin.launch.start import start_run

    return started(
        start_run(live_merge.request_for(contacts.find(session, None, options.here()), check)), False, timeout
    )


@command()
@click.option("--seed", required=True, metavar="TEXT", help="The topic. `-` reads standard input.")
@click.option("--session-a", metavar="NAME", help="The one that opens. By default a new one, which is stopped after.")
@click.option("--session-b", metavar="NAME", help="The one that replies, likewise.")
@click.option("--cli-a", type=_CLIS, help="[default for a new one: claude]")
@click.option("--cli-b", type=_CLIS, help="[default for a new one: codex]")
@_cwd
@click.option("--rounds", type=click.IntRange(1, 100), default=ROUNDS, show_default=True, help="Each has two turns.")
@_timeout
def peer(seed: str, cwd: Path, rounds: int, timeout: float, **given: Any) -> Output:
    """Relay between two sessions, and keep a transcript. --timeout is for each turn."""
    from tfx_plugin.live.lifecycle import Wanted
    from tfx_plugin.live.peer import converse

    def side(name: str | None, cli: str | None, default: str) -> Contact | Wanted:
        return contacts.find(name, cli, cwd) if name else Wanted(cli or default, cwd)

    sides = [side(given["session_a"], given["cli_a"], "claude"), side(given["session_b"], given["cli_b"], "codex")]
    patience = Patience(timeout, tell=lambda news: echo(printable(news), err=True))
    return session_views.conversation(converse(sides, options.read_task([seed]), rounds, _available(cwd), patience))


for _verb in (start, ask, wait, stop, list_sessions, board, merge, peer):
    live.add_command(_verb)


def main() -> NoReturn:
    """The `tfx-live` program."""
    from tfx_plugin.cli.main import main as tfx

    sys.argv.insert(1, "live")
    tfx()


def _addressee(session: str | None, cli: str | None, cwd: Path, thread: str | None, **_: object) -> Contact:
    if thread is None:
        return contacts.find(session, cli, cwd)
    if cli == "claude":
        raise Misuse("--thread is for Codex", fix="name a Claude session with --session")
    return contacts.find(session if thread == "auto" else thread, "codex", cwd)


def _available(cwd: Path) -> AvailableLanes:
    return AvailableLanes(settings.load(find_root(cwd)))
