"""Finding live sessions: those that triflux started, and those that the CLIs' own registries list."""

import contextlib
import functools
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from tfx_plugin.live import records
from tfx_plugin.live.records import Exchange, SessionRecord
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals import claude, codex
from tfx_plugin.terminals.keyboard import Keyboard, keyboard_of
from tfx_plugin.terminals.multiplexer import Multiplexer, run_here
from tfx_plugin.terminals.protocol import CliSession, LiveCli

CLIS: Mapping[str, LiveCli] = {"claude": claude, "codex": codex}
_LINGER_SECONDS = 90  # Codex's daemon keeps a thread for a minute after its terminal has gone.
_SHORTEST_PREFIX = 4
_SEE_LIST = "`tfx live list-sessions` lists the open sessions, and `tfx live start` starts one"


@dataclass(frozen=True)
class LiveSession:
    """A session as it is now. It has a `record` if triflux started it, and a `cli_session` if its CLI lists it."""

    name: str
    cli: str
    cwd: str
    cli_session: CliSession | None = None
    record: SessionRecord | None = None
    pid: int | None = None

    @functools.cached_property
    def keyboard(self) -> Keyboard | None:
        return keyboard_of(self.pid, CLIS[self.cli].PROMPT_SIGN) if self.pid else None

    @functools.cached_property
    def status(self) -> str:
        if not (self.cli_session or self.pid):
            return "ended"
        reports_own_status = self.cli_session and self.cli_session.address
        if not reports_own_status and self.keyboard and self.keyboard.shows_dialog():
            return "waiting"
        return self.cli_session.status if self.cli_session else "starting"

    @property
    def attach(self) -> str | None:
        # Without `-t =NAME`, which zsh would expand, and which a server with one session does not need.
        return shlex.join(server(self.name).attach_argv(self.name)[:-2]) if self.record and self.pid else None

    @property
    def how_to_answer(self) -> str:
        return f"answer it yourself, {f'after `{self.attach}`' if self.attach else 'in its terminal'}"

    def latest_request(self, exchanges: Mapping[str, Exchange]) -> Exchange | None:
        """Its latest request. A session that the user started is matched by id, as names can change or be reused."""
        if self.record or not self.cli_session:
            return exchanges.get(self.name)
        own = (each for each in exchanges.values() if each.session_id == self.cli_session.id)
        return max(own, key=lambda each: each.asked, default=None)

    def refresh(self) -> "LiveSession":
        """The same session with its current status."""
        if self.record:
            return from_record(records.load_session(self.name) or self.record)
        same = (found for found in CLIS[self.cli].sessions() if self.cli_session and found.id == self.cli_session.id)
        return next(map(_from_cli_session, same), replace(self, cli_session=None, pid=None))


def server(name: str, env: Mapping[str, str] | None = None) -> Multiplexer:
    """Each session has its own tmux server, because a server gives its first caller's environment to every pane."""
    return Multiplexer(f"tfx-live-{name}", functools.partial(run_here, env=env))


def find_all(cli: str | None = None) -> list[LiveSession]:
    """The open sessions, and the stopped sessions that still have a worktree."""
    cli_sessions = [each for name, kind in CLIS.items() if cli in (None, name) for each in kind.sessions()]
    stored = [record for record in records.all_sessions() if cli in (None, record.cli)]
    ours = [from_record(record, cli_sessions) for record in stored if record.worktree or not record.stopped]
    taken = {session.cli_session.id for session in ours if session.cli_session}
    lingering = {record.session for record in stored if time.time() - (record.stopped or time.time()) < _LINGER_SECONDS}
    theirs = (found for found in cli_sessions if found.id not in taken and (found.pid or found.id not in lingering))
    return [*ours, *map(_from_cli_session, theirs)]


def find(name: str | None, cli: str | None, cwd: Path) -> LiveSession:
    """Find a session by name or id prefix. Without `name`, take the only session, or the only one in `cwd`."""
    if name and (record := records.load_session(name)) and not record.stopped and cli in (None, record.cli):
        return from_record(record)
    found = find_all(cli)
    if name:
        found = [session for session in found if matches_name(session, name)]
    else:
        found = [session for session in found if session.status != "ended" and not is_caller(session)]
        found = [session for session in found if Path(session.cwd) == cwd] or found
    if len(found) > 1:
        choices = ", ".join(
            each.cli_session.id if each.cli_session and not each.record else each.name for each in found
        )
        raise Misuse(f"{len(found)} sessions match", fix=f"pass --session with one of: {choices}")
    if not found:
        raise Misuse(f"there is no open {cli or 'live'} session{f' called {name}' if name else ''}", fix=_SEE_LIST)
    return found[0]


def matches_name(session: LiveSession, name: str) -> bool:
    is_its_id = session.cli_session and len(name) >= _SHORTEST_PREFIX and session.cli_session.id.startswith(name)
    return bool(is_its_id) or session.name == name


def is_caller(session: LiveSession) -> bool:
    own_ids = (os.environ.get("CLAUDE_CODE_SESSION_ID"), os.environ.get("CODEX_THREAD_ID"))
    return session.cli_session is not None and session.cli_session.id in own_ids


def from_record(record: SessionRecord, cli_sessions: Sequence[CliSession] | None = None) -> LiveSession:
    session = LiveSession(record.name, record.cli, record.cwd, record=record)
    pane = None if record.stopped else next(iter(server(record.name).panes()), None)
    if pane is None:
        return session
    cli_sessions = CLIS[record.cli].sessions() if cli_sessions is None else cli_sessions
    session = replace(session, pid=pane.pid)
    own = next((each for each in cli_sessions if _runs_under(each.pid, pane.pid)), None)
    cli_session = own or _daemon_thread_for(record, session, cli_sessions)
    if cli_session and cli_session.id != record.session:
        records.save(record := replace(record, session=cli_session.id))
    return replace(session, cli_session=cli_session, record=record)


def _daemon_thread_for(
    record: SessionRecord, session: LiveSession, cli_sessions: Sequence[CliSession]
) -> CliSession | None:
    """Codex's daemon does not say which terminal shows a thread, so take the one new thread in that folder."""
    hosted = {each.id: each for each in cli_sessions if each.cli == record.cli and each.pid is None}
    if record.session in hosted:
        return hosted[record.session]
    others = {*record.earlier_sessions, *(other.session for other in records.all_sessions())}
    new = [each for each in hosted.values() if each.id not in others and each.cwd == record.cwd]
    return new[0] if len(new) == 1 and session.keyboard and session.keyboard.draft() is not None else None


def _runs_under(pid: int | None, ancestor: int) -> bool:
    """Whether `pid` is `ancestor` or its child. npm's launcher starts the real CLI as a child."""
    with contextlib.suppress(psutil.Error):
        return pid is not None and ancestor in (pid, psutil.Process(pid).ppid())
    return False


def _from_cli_session(cli_session: CliSession) -> LiveSession:
    return LiveSession(
        cli_session.name or cli_session.id, cli_session.cli, cli_session.cwd, cli_session, pid=cli_session.pid
    )
