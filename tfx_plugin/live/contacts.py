"""Who can be asked: the sessions that triflux started, joined with those in the CLIs' own registries."""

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
from tfx_plugin.live.records import Exchange, Member
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals import claude, codex
from tfx_plugin.terminals.keyboard import Keyboard, keyboard_of
from tfx_plugin.terminals.local import run_here
from tfx_plugin.terminals.multiplexer import Multiplexer
from tfx_plugin.terminals.sessions import LiveCli, Session

CLIS: Mapping[str, LiveCli] = {"claude": claude, "codex": codex}
_LINGER_SECONDS = 90  # Codex's daemon keeps a thread for a minute after its terminal has gone.
_SHORTEST_PREFIX = 4
_SEE_LIST = "`tfx live list-sessions` shows the open ones, and `tfx live start` starts one"


@dataclass(frozen=True)
class Contact:
    name: str
    cli: str
    cwd: str
    session: Session | None = None
    member: Member | None = None
    pid: int | None = None

    @functools.cached_property
    def keyboard(self) -> Keyboard | None:
        return keyboard_of(self.pid, CLIS[self.cli].PROMPT_SIGN) if self.pid else None

    @functools.cached_property
    def status(self) -> str:
        if not (self.session or self.pid):
            return "ended"
        has_own_word = self.session and self.session.address
        if not has_own_word and self.keyboard and self.keyboard.shows_dialog():
            return "waiting"
        return self.session.status if self.session else "starting"

    @property
    def attach(self) -> str | None:
        # Without `-t =NAME`, which its server has no need of, and zsh would expand.
        return shlex.join(server(self.name).attach_argv(self.name)[:-2]) if self.member and self.pid else None

    @property
    def how_to_answer(self) -> str:
        return f"answer it yourself, {f'after `{self.attach}`' if self.attach else 'in its terminal'}"

    def latest_of(self, exchanges: Mapping[str, Exchange]) -> Exchange | None:
        """One that the user started goes by its id, as its name may change, or pass to another."""
        if self.member or not self.session:
            return exchanges.get(self.name)
        own = (each for each in exchanges.values() if each.session_id == self.session.id)
        return max(own, key=lambda each: each.asked, default=None)

    def again(self) -> "Contact":
        """As it is now."""
        if self.member:
            return of_member(records.member(self.name) or self.member)
        same = (found for found in CLIS[self.cli].sessions() if self.session and found.id == self.session.id)
        return next(map(_of_stranger, same), replace(self, session=None, pid=None))


def server(name: str, env: Mapping[str, str] | None = None) -> Multiplexer:
    """One for each session, since a server hands its first caller's environment to all that it starts."""
    return Multiplexer(f"tfx-live-{name}", functools.partial(run_here, env=env))


def every(cli: str | None = None) -> list[Contact]:
    """With those of ours that have ended and left a worktree."""
    sessions = [session for name, kind in CLIS.items() if cli in (None, name) for session in kind.sessions()]
    members = [member for member in records.members() if cli in (None, member.cli)]
    ours = [of_member(member, sessions) for member in members if member.desk or not member.stopped]
    taken = {contact.session.id for contact in ours if contact.session}
    lingering = {
        member.session for member in members if time.time() - (member.stopped or time.time()) < _LINGER_SECONDS
    }
    theirs = (found for found in sessions if found.id not in taken and (found.pid or found.id not in lingering))
    return [*ours, *map(_of_stranger, theirs)]


def find(name: str | None, cli: str | None, cwd: Path) -> Contact:
    """By name or the start of an id. Without either, the only one, or the only one in this folder."""
    if name and (member := records.member(name)) and not member.stopped and cli in (None, member.cli):
        return of_member(member)
    found = every(cli)
    if name:
        found = [contact for contact in found if is_called(contact, name)]
    else:
        found = [contact for contact in found if contact.status != "ended" and not is_caller(contact)]
        found = [contact for contact in found if Path(contact.cwd) == cwd] or found
    if len(found) > 1:
        choices = ", ".join(each.session.id if each.session and not each.member else each.name for each in found)
        raise Misuse(f"{len(found)} sessions fit", fix=f"pass --session with one of: {choices}")
    if not found:
        raise Misuse(f"there is no open {cli or 'live'} session{f' called {name}' if name else ''}", fix=_SEE_LIST)
    return found[0]


def is_called(contact: Contact, name: str) -> bool:
    is_its_id = contact.session and len(name) >= _SHORTEST_PREFIX and contact.session.id.startswith(name)
    return bool(is_its_id) or contact.name == name


def is_caller(contact: Contact) -> bool:
    own_ids = (os.environ.get("CLAUDE_CODE_SESSION_ID"), os.environ.get("CODEX_THREAD_ID"))
    return contact.session is not None and contact.session.id in own_ids


def of_member(member: Member, sessions: Sequence[Session] | None = None) -> Contact:
    contact = Contact(member.name, member.cli, member.cwd, member=member)
    pane = None if member.stopped else next(iter(server(member.name).panes()), None)
    if pane is None:
        return contact
    sessions = CLIS[member.cli].sessions() if sessions is None else sessions
    contact = replace(contact, pid=pane.pid)
    own = next((session for session in sessions if _runs_under(session.pid, pane.pid)), None)
    session = own or _hosted_for(member, contact, sessions)
    if session and session.id != member.session:
        records.save(member := replace(member, session=session.id))
    return replace(contact, session=session, member=member)


def _hosted_for(member: Member, contact: Contact, sessions: Sequence[Session]) -> Session | None:
    """A daemon does not say which terminal shows a thread, so it is the one that has since appeared in its folder."""
    hosted = {session.id: session for session in sessions if session.cli == member.cli and session.pid is None}
    if member.session in hosted:
        return hosted[member.session]
    others = {*member.strangers, *(other.session for other in records.members())}
    new = [session for session in hosted.values() if session.id not in others and session.cwd == member.cwd]
    return new[0] if len(new) == 1 and contact.keyboard and contact.keyboard.draft() is not None else None


def _runs_under(pid: int | None, ancestor: int) -> bool:
    """Directly, or by way of npm's launcher."""
    with contextlib.suppress(psutil.Error):
        return pid is not None and ancestor in (pid, psutil.Process(pid).ppid())
    return False


def _of_stranger(session: Session) -> Contact:
    return Contact(session.name or session.id, session.cli, session.cwd, session, pid=session.pid)
