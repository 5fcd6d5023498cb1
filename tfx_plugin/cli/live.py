"""`tfx live`: sessions of Claude Code and Codex that stay open."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click
from click.core import ParameterSource

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Group, Output, command, echo, rows, style
from tfx_plugin.config import settings
from tfx_plugin.git.command import find_root
from tfx_plugin.live import lifecycle, messages, sessions
from tfx_plugin.live.lifecycle import SessionSpec, Started
from tfx_plugin.live.messages import TRANSPORTS, WaitPolicy
from tfx_plugin.live.peer import ROUNDS, Conversation, converse
from tfx_plugin.live.records import Exchange
from tfx_plugin.live.sessions import LiveSession
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Problem
from tfx_plugin.state.errors import Misuse, StillRunning
from tfx_plugin.state.text import one_line, printable, some_of

_CLIS = click.Choice(list(sessions.CLIS), case_sensitive=False)
_cli = click.option("--cli", type=_CLIS, help="Consider only this CLI's sessions.")
_session = click.option("-s", "--session", metavar="NAME", help="The session's name, or the start of its id.")
_cwd = click.option(
    "--cwd", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path), default=options.here,
    help="The folder that the session works in.  [default: this one]",
)  # fmt: skip
_timeout = click.option(
    "--timeout", type=click.FloatRange(min=0), default=540, metavar="SECONDS", show_default=True,
    help="How long to wait for an answer.",
)  # fmt: skip
_COLOURS = {
    **dict.fromkeys(("idle", "answered", "complete"), "green"),
    **dict.fromkeys(("busy", "starting", "delivered"), "cyan"),
    **dict.fromkeys(("waiting", "unknown", "partial"), "yellow"),
    **dict.fromkeys(("unsent", "failed", "aborted"), "red"),
}
_NONE_OPEN = "No session is open. Start one with: tfx live start --cli codex"


@click.group(cls=Group, default="board")
def live() -> None:
    """Start and message Claude Code and Codex sessions that stay open, and merge their work.

    Without --session, a command uses the only open session, or the only one in the folder.
    """


@command()
@click.option("--cli", type=_CLIS, required=True, help="The CLI to start.")
@click.option("-s", "--session", "name", metavar="NAME", help="A name for the session.")
@_cwd
@click.option(
    "--role",
    metavar="ROLE",
    shell_complete=options.complete_role,
    help="The role, which sets the session's model and instructions.",
)
@click.option("--model", metavar="MODEL", help="Use this model instead of the role's or the CLI's default.")
@click.option("--brief", "--prompt", default="", metavar="TEXT", help="Its first message. `-` reads standard input.")
@click.option("--worktree", is_flag=True, help="Work in a new git worktree that starts from your current files.")
def start(brief: str, **given: Any) -> Output:
    """Start a session in tmux, with the CLI's normal permissions. Use `wait` to get the answer to the brief."""
    spec = lifecycle.SessionSpec(brief=options.read_task([brief]), **given)
    if brief and not spec.brief.strip():
        raise Misuse("the brief is empty", fix="write one, or drop --brief")
    return _started_output(lifecycle.start(spec, _available(spec.cwd), WaitPolicy(0)))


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
    help="Use only this transport.  [default: the CLI's own, falling back to tmux]",
)  # fmt: skip
@click.option(
    "--from", "sender", default="triflux", metavar="NAME", show_default=True, help="The sender that the session sees."
)
@click.option("--request-id", metavar="ID", help="An id for this request. A repeat with the same id is not sent again.")
@click.option("--no-wait", is_flag=True, help="Return once the message has arrived. Use `wait` to get the answer.")
@_timeout
def ask(words: tuple[str, ...], prompt: str | None, no_wait: bool, timeout: float, **given: Any) -> Output:
    """Send TEXT to a session once it is idle, and print its answer. With `-`, TEXT is read from standard input."""
    if words and prompt:
        raise Misuse("both TEXT and --prompt were given", fix="give only one, and name the session with --session")
    text = options.read_task(words or [prompt or ""])
    message = messages.Message(text, given["sender"], given["transport"], given["request_id"])
    return _exchange_output(messages.ask(_recipient(**given), message, WaitPolicy(timeout), wants_answer=not no_wait))


@command()
@click.option("--request-id", metavar="ID", help="The request.  [default: the latest to the session]")
@_session
@_cli
@_cwd
@_timeout
def wait(request_id: str | None, session: str | None, cli: str | None, cwd: Path, timeout: float) -> Output:
    """Print the answer to an earlier request."""
    if request_id:
        _refuse_flags("--request-id", "session", "cli", "cwd")
    elif session:
        _refuse_flags("--session", "cwd")
    return _exchange_output(messages.wait(messages.find(request_id, session, cli, cwd), WaitPolicy(timeout)))


@command()
@click.option("-s", "--session", metavar="NAME", required=True, help="The session's name, or the start of its id.")
@_cli
def stop(session: str, cli: str | None) -> Output:
    """Stop a session that triflux started. Its worktree is kept if it has unmerged work."""
    found = sessions.find(session, cli, options.here())
    return _stopped_output(found.name, lifecycle.stop(found))


@command("list-sessions")
@_cli
def list_sessions(cli: str | None) -> Output:
    """List the open sessions, including those that you started yourself."""
    return _listing_output([each for each in sessions.find_all(cli) if each.status != "ended"])


@command()
def board() -> Output:
    """Show each session's role, model, latest request and unmerged files."""
    return _board_output()


@command()
@click.option("-s", "--session", metavar="NAME", required=True, help="The session's name, or the start of its id.")
@options.flags("check", "timeout")
def merge(session: str, check: str | None, timeout: float | None) -> Output:
    """Merge a session's worktree into your files, if there is no conflict and the check passes on the result."""
    from tfx_plugin.cli.start import started
    from tfx_plugin.flows import live_merge
    from tfx_plugin.launch.start import start_run

    return started(
        start_run(live_merge.request_for(sessions.find(session, None, options.here()), check)), False, timeout
    )


@command()
@click.option("--seed", required=True, metavar="TEXT", help="The topic. `-` reads standard input.")
@click.option("--session-a", metavar="NAME", help="The session that speaks first.  [default: a temporary new one]")
@click.option("--session-b", metavar="NAME", help="The session that replies.  [default: a temporary new one]")
@click.option("--cli-a", type=_CLIS, help="The first session's CLI.  [default for a new one: claude]")
@click.option("--cli-b", type=_CLIS, help="The second session's CLI.  [default for a new one: codex]")
@_cwd
@click.option(
    "--rounds",
    type=click.IntRange(1, 100),
    default=ROUNDS,
    show_default=True,
    help="The number of rounds. Each side speaks once in a round.",
)
@_timeout
def peer(seed: str, cwd: Path, rounds: int, timeout: float, **given: Any) -> Output:
    """Let two sessions discuss a topic, and save a transcript. --timeout applies to each turn."""
    if given["session_a"] and given["session_b"]:
        _refuse_flags("both --session-a and --session-b", "cwd")

    def side(name: str | None, cli: str | None, default: str) -> LiveSession | SessionSpec:
        return sessions.find(name, cli, cwd) if name else SessionSpec(cli or default, cwd)

    sides = [side(given["session_a"], given["cli_a"], "claude"), side(given["session_b"], given["cli_b"], "codex")]
    policy = WaitPolicy(timeout, notify=lambda line: echo(printable(line), err=True))
    return _conversation_output(converse(sides, options.read_task([seed]), rounds, _available(cwd), policy))


for _verb in (start, ask, wait, stop, list_sessions, board, merge, peer):
    live.add_command(_verb)


def main() -> NoReturn:
    """The `tfx-live` program."""
    from tfx_plugin.cli.main import main as tfx

    sys.argv.insert(1, "live")
    tfx()


def _recipient(session: str | None, cli: str | None, cwd: Path, thread: str | None, **_: object) -> LiveSession:
    if thread not in (None, "auto"):
        _refuse_flags("--thread ID", "session", "cwd")
    elif session:
        _refuse_flags("--session", "cwd")
    if thread is None:
        return sessions.find(session, cli, cwd)
    if cli == "claude":
        raise Misuse("--thread is for Codex", fix="name a Claude session with --session")
    return sessions.find(session if thread == "auto" else thread, "codex", cwd)


def _available(cwd: Path) -> AvailableLanes:
    return AvailableLanes(settings.load(find_root(cwd)))


def _refuse_flags(overriding: str, *names: str) -> None:
    """Refuse the flags in `names` that were given, because `overriding` already identifies the session."""
    for name in names:
        if click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise Misuse(f"--{name} has no effect with {overriding}", fix=f"drop --{name}")


def _started_output(result: Started) -> Output:
    session, briefing, summary = result.session, result.briefing, lifecycle.summarize(result.session)
    error = briefing.error if briefing else None
    if session.status in ("waiting", "starting"):
        fix = f"{session.how_to_answer}; then run this again with `-s {session.name}`"
        error = Problem(f"{session.name} is waiting for you", fix)
    details = [("folder", summary.cwd), ("attach", summary.attach or "")]
    if briefing and not error:
        details.append(("next", f"tfx live wait -s {session.name}"))
    fields = {**vars(summary), "request": briefing, "notices": result.notices, "error": error}
    text = f"{_headline(summary)}\n{rows([*details, *_notice_rows(result.notices, error)])}"
    return Output(fields, text, StillRunning.exit_code if error else 0)


def _stopped_output(name: str, notices: list[str]) -> Output:
    text = f"{printable(name)} has ended\n{rows(list(_notice_rows(notices, None)))}".rstrip()
    return Output({"session": name, "status": "ended", "notices": notices}, text)


def _exchange_output(sent: Exchange) -> Output:
    facts = " · ".join(filter(None, [sent.session, sent.model, sent.transport, f"request {sent.request_id}"]))
    headline = f"{_styled_status(sent.status)}  {style(facts, dim=True)}"
    answer = [printable(sent.answer.strip()), ""] if sent.answer else []
    text = "\n".join([*answer, headline, rows(list(_notice_rows(sent.notices, sent.error)))]).rstrip()
    return Output(sent, text, 0 if not sent.error else StillRunning.exit_code if sent.is_pending else 1)


def _listing_output(found: Sequence[LiveSession]) -> Output:
    summaries = [lifecycle.summarize(session) for session in found]
    text = "\n".join(
        f"{_headline(summary)}\n{rows([('id', summary.id or '-'), ('folder', summary.cwd)])}" for summary in summaries
    )
    return Output({"sessions": summaries}, text or _NONE_OPEN)


def _board_output() -> Output:
    found = lifecycle.overview()
    text = "\n".join(f"{_headline(row)}\n{rows(list(_detail_rows(row)))}" for row in found)
    return Output(
        {"sessions": found}, text or "No open session was started or messaged by triflux. See `tfx live --help`."
    )


def _conversation_output(conversation: Conversation) -> Output:
    turns = (
        f"{style(hop.session, bold=True)}\n{printable(hop.answer.strip())}\n" for hop in conversation.hops if hop.answer
    )
    notices = [notice for hop in conversation.hops for notice in hop.notices]
    details = rows([("saved", conversation.transcript_path), *_notice_rows(notices, conversation.error)])
    text = "\n".join(
        [
            *turns,
            f"{_styled_status(conversation.status)}  {style(f'{conversation.hops_completed} turns', dim=True)}",
            details,
        ]
    )
    return Output(conversation, text, {"complete": 0, "partial": 3}.get(conversation.status, 1))


def _detail_rows(row: lifecycle.SessionDetails) -> Iterator[tuple[str, str]]:
    if row.brief:
        yield "brief", one_line(row.brief, 100)
    if request := row.request:
        yield "asked", f"{request.title} ({request.status})"
        if request.answer:
            yield "said", one_line(request.answer, 200)
        if request.status == "failed" and request.error:
            yield "error", request.error.message
    yield "folder", row.cwd
    if row.worktree:
        yield "unmerged", some_of(row.worktree.unmerged) or "nothing"
    if row.attach:
        yield "attach", row.attach


def _headline(summary: lifecycle.SessionSummary) -> str:
    facts = [summary.cli, summary.role, summary.model, None if summary.started_by_triflux else "yours"]
    name = style(one_line(summary.session, 60), bold=True)
    return f"{name}  {_styled_status(summary.status)}  {style(' · '.join(filter(None, facts)), dim=True)}"


def _styled_status(word: str) -> str:
    return style(word, _COLOURS.get(word), bold=True)


def _notice_rows(notices: Sequence[str], error: Problem | None) -> Iterator[tuple[str, str]]:
    yield from (("note", notice) for notice in notices)
    if error:
        yield from (("error", error.message), ("fix", error.fix))
