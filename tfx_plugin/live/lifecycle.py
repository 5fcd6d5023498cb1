"""Starting a live session in its own tmux server, reporting its status, and stopping it."""

import contextlib
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from tfx_plugin.config.files import require_sendable
from tfx_plugin.git.command import GitFailed, find_root
from tfx_plugin.live import attribution, messages, records, sessions, worktrees
from tfx_plugin.live.messages import WaitPolicy
from tfx_plugin.live.records import Exchange, SessionRecord, SessionWorktree
from tfx_plugin.live.sessions import CLIS, LiveSession
from tfx_plugin.routing.roles import Candidate, role_table
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.process import refuse_deep_nesting, with_owner, worktree_env
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.programs import wait_until
from tfx_plugin.state.text import some_of
from tfx_plugin.terminals.protocol import StartOptions, Unreachable

_START_SECONDS = 60
_EXIT_SECONDS = 5


@dataclass(frozen=True)
class SessionSpec:
    """A session to start."""

    cli: str
    cwd: Path
    name: str | None = None
    role: str | None = None
    model: str | None = None
    brief: str = ""
    worktree: bool = False
    run_id: str | None = None
    """The run that owns the session. The session ends when that run does."""


@dataclass(frozen=True)
class Started:
    session: LiveSession
    briefing: Exchange | None
    notices: list[str]


@dataclass(frozen=True)
class SessionSummary:
    session: str
    cli: str
    id: str | None
    status: str
    cwd: str
    started_by_triflux: bool
    attach: str | None
    role: str | None
    model: str | None


@dataclass(frozen=True)
class WorktreeStatus:
    path: str
    branch: str
    base: str
    unmerged: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SessionDetails(SessionSummary):
    brief: str
    request: Exchange | None
    worktree: WorktreeStatus | None


def start(spec: SessionSpec, available: AvailableLanes, policy: WaitPolicy) -> Started:
    """Start a session. A repeated call finds the same session, and sends the brief if a dialog had blocked it."""
    refuse_deep_nesting()
    name = spec.name or f"{spec.cli}-{records.new_id()[:4]}"
    records.require_name(name, "a session's name")
    if spec.brief:
        require_sendable(spec.brief)
    notices = []
    # Sessions start one at a time, because two that start together in one folder cannot be told apart.
    with records.lock("start"):
        records.delete_expired()
        earlier = records.load_session(name)
        if earlier and sessions.from_record(earlier).status != "ended":
            _require_same(earlier, spec)
            notices.append(f"{name} was open already")
        else:
            _open(name, spec, earlier.worktree if earlier else None, available)
        session = _wait_until_started(name, policy)
        assert session.record
        record = session.record
        if session.cli_session:
            try:
                CLIS[record.cli].apply_effort(session.cli_session, record.effort)
            except Unreachable as reason:
                notices.append(f"its effort could not be set to {record.effort}: {reason}")
    if record.worktree and (setup := available.settings.worktree_setup):
        notices.append(f"the project's setup command has not been run in the worktree: {setup}")
    if not record.brief:
        return Started(session, None, notices)
    message = messages.Message(
        _briefing(record), request_id=f"brief-{int(record.started * 1000):x}", title=record.brief
    )
    briefing = messages.ask(session, message, policy, wants_answer=False)
    return Started(session.refresh(), briefing, notices + briefing.notices)


def stop(session: LiveSession) -> list[str]:
    """Stop a session that triflux started. Returns notices for the user."""
    record = session.record
    if record is None:
        raise Misuse(f"triflux did not start {session.name}, so it cannot stop it", fix="exit it in its own terminal")
    if session.cli_session:
        CLIS[record.cli].interrupt(session.cli_session)
    if session.pid:
        sessions.server(record.name).close()
        _await_exit(session.pid)
    records.save(record := replace(record, stopped=time.time()))
    if request := records.latest_exchanges().get(record.name):
        messages.wait(request, WaitPolicy(0))  # Withdraws it if a killed sender left it queued.
    if not (worktree := record.worktree):
        return []
    attribution.attribute_worktree(Path(worktree.path))
    if kept := worktrees.unsaved_files(worktree):
        return [
            f"{worktree.path} stays, because it has the only copy of {some_of(kept)}; "
            f"merge its work with `tfx live merge -s {record.name}`"
        ]
    worktrees.git_worktree(worktree).remove()
    records.save(replace(record, worktree=None))
    return []


def _open(name: str, spec: SessionSpec, worktree: SessionWorktree | None, available: AvailableLanes) -> None:
    """`worktree` is the one that an earlier session of this name left behind, if any."""
    role = spec.role and role_table().role(spec.role.lower()).name
    candidate = available.pick(role or role_table().default_role, spec.cli).candidate
    env = available.env(candidate)
    env = with_owner(env, spec.run_id) if spec.run_id else env
    if not programs.find(program := sessions.server(name, env).program):
        raise TfxError(f"a live session needs {program}, which is not on PATH", fix=f"install {program}")
    root, cwd = find_root(spec.cwd), spec.cwd
    if worktree and not (spec.worktree and Path(worktree.root) == root):
        fix = f"choose another name; or, in {worktree.root}, pass --worktree to reuse it, or merge and stop the session"
        raise Misuse(f"an earlier session called {name} left a worktree, {worktree.path}", fix=fix)
    if spec.worktree:
        worktree = worktree or worktrees.create(root, name, available.settings.worktree_copy)
        (cwd := Path(worktree.path) / cwd.relative_to(root)).mkdir(parents=True, exist_ok=True)
        env |= worktree_env(root, Path(worktree.path), env)
    server = sessions.server(name, env)
    options, cli = _start_options(name, spec, candidate), CLIS[spec.cli]
    record = SessionRecord(
        name, spec.cli, str(cwd), time.time(), role, options.model, options.effort, spec.brief, worktree
    )
    records.save(replace(record, earlier_sessions=[each.id for each in cli.sessions()]))
    server.open_session(name, cli.argv(str(available.binary(spec.cli)), options), directory=str(cwd))


def _start_options(name: str, spec: SessionSpec, candidate: Candidate) -> StartOptions:
    """Without a role the CLI picks the model. A user's own profile always applies, as it may name their provider."""
    profile = None if candidate.profile in role_table().profiles[spec.cli] else candidate.profile
    model, effort = (candidate.model, candidate.effort) if spec.role else (None, None)
    # A run kills all its processes when it ends, which would include a shared daemon that it had started.
    return StartOptions(name, spec.model or model or None, effort, profile, isolated=spec.run_id is not None)


def _require_same(record: SessionRecord, spec: SessionSpec) -> None:
    home = Path(record.worktree.root) if record.worktree else find_root(Path(record.cwd))
    is_same = (record.cli, home, bool(record.worktree)) == (spec.cli, find_root(spec.cwd), spec.worktree)
    given = ((spec.role, record.role), (spec.model, record.model), (spec.brief, record.brief))
    if not is_same or any(new and new != old for new, old in given):
        raise Misuse(f"another session is called {record.name}", fix="choose another name, or stop that session")


def _wait_until_started(name: str, policy: WaitPolicy) -> LiveSession:
    record = records.load_session(name)
    assert record

    def if_started() -> LiveSession | None:
        policy.stop_if_cancelled()
        current = sessions.from_record(record)
        return None if current.status == "starting" else current

    session = wait_until(if_started, _START_SECONDS, interval=0.15) or sessions.from_record(record)
    if session.status == "ended":
        stop(session)
        raise TfxError(f"{record.cli} ended as soon as it started", fix=f"run `{record.cli}` in that folder to see why")
    return session


def _briefing(record: SessionRecord) -> str:
    lines = [f"You are the session {record.name}. Another session or a person will read your final messages."]
    if record.role:
        role = role_table().role(record.role)
        lines.append(f"Your role is {role.name}. {role.brief}{' Change no files.' if role.access == 'read' else ''}")
    if record.worktree:
        lines.append("This folder is a worktree of your own. Change nothing outside it; triflux commits and merges.")
    return "\n".join([*lines, "", record.brief])


def _await_exit(pid: int) -> None:
    """The CLI still writes files while it exits, so wait for it before looking for unmerged work."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        wait_until(lambda: process.status() == psutil.STATUS_ZOMBIE, _EXIT_SECONDS, interval=0.05)


def summarize(session: LiveSession) -> SessionSummary:
    record = session.record
    return SessionSummary(
        session=session.name,
        cli=session.cli,
        id=session.cli_session.id if session.cli_session else None,
        status=session.status,
        cwd=session.cwd,
        started_by_triflux=record is not None,
        attach=session.attach,
        role=record.role if record else None,
        model=record.model if record else None,
    )


def overview() -> list[SessionDetails]:
    """The sessions that triflux started, followed by the other sessions that it has sent a message to."""
    latest = records.latest_exchanges()
    asked = ((session, session.latest_request(latest)) for session in sessions.find_all())
    return [_details(session, request) for session, request in asked if session.record or request]


def _details(session: LiveSession, request: Exchange | None) -> SessionDetails:
    record = session.record
    return SessionDetails(
        **vars(summarize(session)),
        brief=record.brief if record else "",
        request=request and messages.wait(request, WaitPolicy(0)),
        worktree=_worktree_status(record.worktree) if record and record.worktree else None,
    )


def _worktree_status(worktree: SessionWorktree) -> WorktreeStatus:
    try:
        attribution.attribute_worktree(Path(worktree.path))
        return WorktreeStatus(
            worktree.path, worktree.branch, worktrees.common_base(worktree), worktrees.unmerged(worktree)
        )
    except GitFailed:
        return WorktreeStatus(worktree.path, worktree.branch, worktree.base, ["(its repository has moved)"])
