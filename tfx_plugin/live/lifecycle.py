"""Starting a session in a tmux server of its own, and ending one that was started so."""

import contextlib
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from tfx_plugin.config.files import require_sendable
from tfx_plugin.git.command import find_root
from tfx_plugin.live import asking, contacts, credit, desks, records
from tfx_plugin.live.contacts import CLIS, Contact
from tfx_plugin.live.patience import Patience
from tfx_plugin.live.records import Desk, Exchange, Member
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.process import _with_owner, refuse_deep_nesting
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import some_of
from tfx_plugin.terminals.sessions import Opening, Unreachable

_START_SECONDS = 60


@dataclass(frozen=True)
class Wanted:
    cli: str
    cwd: Path
    name: str | None = None
    role: str | None = None
    model: str | None = None
    brief: str = ""
    worktree: bool = False
    run_id: str | None = None
    """The run that it belongs to, and ends with."""


@dataclass(frozen=True)
class Started:
    contact: Contact
    briefing: Exchange | None
    notices: list[str]


def start(wanted: Wanted, available: AvailableLanes, patience: Patience) -> Started:
    """A second call finds the same session, and sends the brief if a dialog had held it back."""
    refuse_deep_nesting()
    name = wanted.name or f"{wanted.cli}-{records.new_id()[:4]}"
    records.require_name(name, "a session's name")
    if wanted.brief:
        require_sendable(wanted.brief)
    notices = []
    # One at a time, or two that start in one folder could not be told apart.
    with records.lock("start"):
        records.forget_old()
        earlier = records.member(name)
        if earlier and contacts.of_member(earlier).status != "ended":
            _require_same(earlier, wanted)
            notices.append(f"{name} was open already")
        else:
            _open(name, wanted, earlier.desk if earlier else None, available)
        contact = _ready(name, patience)
        assert contact.member
        member = contact.member
        if contact.session:
            try:
                CLIS[member.cli].settle_in(contact.session, member.effort)
            except Unreachable as reason:
                notices.append(f"it keeps its own effort, not {member.effort}: {reason}")
    if member.desk and (setup := available.settings.worktree_setup):
        notices.append(f"the project's worktree setup has not run there: {setup}")
    if not member.brief:
        return Started(contact, None, notices)
    message = asking.Message(_briefing(member), request_id=f"brief-{int(member.started * 1000):x}", title=member.brief)
    briefing = asking.ask(contact, message, patience, wants_answer=False)
    return Started(contact.again(), briefing, notices + briefing.notices)


def stop(contact: Contact) -> list[str]:
    """Returns what to tell the user."""
    member = contact.member
    if member is None:
        raise Misuse(f"triflux did not start {contact.name}, so it does not end it", fix="end it in its own terminal")
    if contact.session:
        CLIS[member.cli].interrupt(contact.session)
    if contact.pid:
        contacts.server(member.name).close()
        _await_exit(contact.pid)
    records.save(member := replace(member, stopped=time.time()))
    if request := records.latest_exchanges().get(member.name):
        asking.wait(request, Patience(0))  # Takes it back, if a sender that was killed has left it queued.
    if not (desk := member.desk):
        return []
    credit.note_worktree(Path(desk.path))
    if kept := desks.only_there(desk):
        return [f"{desk.path} stays, as only it has {some_of(kept)}; `tfx live merge -s {member.name}` lands its work"]
    desks.worktree_of(desk).remove()
    records.save(replace(member, desk=None))
    return []


def _open(name: str, wanted: Wanted, desk: Desk | None, available: AvailableLanes) -> None:
    """`desk` is the one that a session of this name has left."""
    role = wanted.role and role_table().role(wanted.role.lower()).name
    candidate = available.pick(role or role_table().default_role, wanted.cli).candidate
    env = available.env(candidate)
    server = contacts.server(name, _with_owner(env, wanted.run_id) if wanted.run_id else env)
    if not shutil.which(server.program):
        raise TfxError(f"a live session needs {server.program}, which is not on PATH", fix=f"install {server.program}")
    root, cwd = find_root(wanted.cwd), wanted.cwd
    if desk and not (wanted.worktree and Path(desk.root) == root):
        fix = f"take another name; or, in {desk.root}, pass --worktree to go on there, or merge and stop it"
        raise Misuse(f"{name} has left a worktree, {desk.path}", fix=fix)
    if wanted.worktree:
        desk = desk or desks.make(root, name, available.settings.worktree_copy)
        (cwd := Path(desk.path) / cwd.relative_to(root)).mkdir(parents=True, exist_ok=True)
    opening, cli = _opening(name, wanted, candidate), CLIS[wanted.cli]
    member = Member(name, wanted.cli, str(cwd), time.time(), role, opening.model, opening.effort, wanted.brief, desk)
    records.save(replace(member, strangers=[session.id for session in cli.sessions()]))
    server.open_session(name, cli.argv(str(available.binary(wanted.cli)), opening), directory=str(cwd))


def _opening(name: str, wanted: Wanted, candidate: Candidate) -> Opening:
    """Without a role, the CLI's own model. A profile that the user wrote always counts: it may name their provider."""
    profile = None if candidate.profile in role_table().profiles[wanted.cli] else candidate.profile
    model, effort = (candidate.model, candidate.effort) if wanted.role else (None, None)
    # A run's end takes all its processes with it, and a daemon that it had started would be among them.
    return Opening(name, wanted.model or model or None, effort, profile, alone=wanted.run_id is not None)


def _require_same(member: Member, wanted: Wanted) -> None:
    home = Path(member.desk.root) if member.desk else find_root(Path(member.cwd))
    is_same = (member.cli, home, bool(member.desk)) == (wanted.cli, find_root(wanted.cwd), wanted.worktree)
    given = ((wanted.role, member.role), (wanted.model, member.model), (wanted.brief, member.brief))
    if not is_same or any(new and new != old for new, old in given):
        raise Misuse(f"another session is called {member.name}", fix="take another name, or stop that one")


def _ready(name: str, patience: Patience) -> Contact:
    member, deadline = records.member(name), time.monotonic() + _START_SECONDS
    assert member
    while (contact := contacts.of_member(member)).status == "starting" and time.monotonic() < deadline:
        patience.pause(3)
    if contact.status == "ended":
        stop(contact)
        raise TfxError(f"{member.cli} ended as soon as it started", fix=f"run `{member.cli}` in that folder to see why")
    return contact


def _briefing(member: Member) -> str:
    lines = [f"You are the session {member.name}. Another session or a person will read your final messages."]
    if member.role:
        role = role_table().role(member.role)
        lines.append(f"Your role is {role.name}. {role.brief}{' Change no files.' if role.access == 'read' else ''}")
    if member.desk:
        lines.append("This folder is a worktree of your own. Change nothing outside it; triflux commits and merges.")
    return "\n".join([*lines, "", member.brief])


def _await_exit(pid: int) -> None:
    """It saves its session as it goes, and must not write in a worktree that is being judged."""
    deadline = time.monotonic() + 5
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.05)
