"""Merging a live session's worktree. The merge is a run, so it can be checked first and undone afterwards."""

from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.config.settings import approved_sandbox, approved_setup
from tfx_plugin.flows import Flow
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.live import attribution, records, sessions, worktrees
from tfx_plugin.live.records import Merge, SessionRecord, SessionWorktree
from tfx_plugin.live.sessions import LiveSession
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.process import given_check
from tfx_plugin.runs.records import Request, WorktreeSettings, encode
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.worktrees import restore_worktree, try_remove_merged
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.steps.landing import merge_and_land
from tfx_plugin.steps.workers import commit_all, require_resolved


@dataclass(frozen=True)
class _BaseRefWithFallback(BaseRef):
    base: str

    def tip(self) -> str:
        return super().tip() or self.base


@dataclass(frozen=True)
class LiveMergeParams:
    session: str


def request_for(session: LiveSession, check: str | None) -> Request:
    _, worktree = _require_idle_worktree(session)
    if not worktrees.unmerged(worktree):
        raise TfxError(
            f"{session.name} has nothing to merge", fix="`tfx live board` shows which sessions have unmerged files"
        )
    root = Path(worktree.root)
    current = settings.load(root)
    return Request(
        flow="live_merge",
        task=f"merge the work of {session.name}",
        cwd=worktree.root,
        role=role_table().default_role,
        access="write",
        check=None if check is None else given_check(check, root),
        sandbox=approved_sandbox(root, current, lambda _: False, []),
        retry="0",
        worktrees=WorktreeSettings(
            copy=list(current.worktree_copy), setup=check and approved_setup(root, current, lambda _: False)
        ),
        params=encode(LiveMergeParams(session.name)),
    )


def run_flow(ctx: RunContext, params: LiveMergeParams) -> None:
    run, name = ctx.run, params.session
    with records.lock(f"to-{name}"):  # Keeps new messages from reaching the session during the merge.
        record, worktree = _require_idle_worktree(sessions.find(name, None, run.root))
        checkout, again = worktrees.git_worktree(worktree), f"tfx live merge -s {name}"
        restore_worktree(run, checkout, ctx.lanes.settings.worktree_copy)
        require_resolved(checkout, again)
        work = commit_all(checkout, f"The work of {name}")
        result = merge_and_land(
            ctx,
            _BaseRefWithFallback(run.root, run.id, worktrees.common_base(worktree)),
            {name: work},
            worktrees=[checkout.path],
        )
        if result.conflicts:
            checkout.begin_merge(result.start)
        merges = [*worktree.merges, Merge(run.id, result.start if result.conflicts else work)]
        records.save(replace(record, worktree=replace(worktree, merges=merges)))
    if result.conflicts:
        fix = f"resolve the conflict markers in {worktree.path}, then run `{again}` again"
        raise NotDone("conflict", f"nothing has landed: {result.problems[0]}", fix=fix)
    attribution.attribute(run.root, run.record.changed, result.start, record.cli)
    try_remove_merged(run)
    result.require_complete(run.id)


def _require_idle_worktree(session: LiveSession) -> tuple[SessionRecord, SessionWorktree]:
    if not (session.record and session.record.worktree):
        raise Misuse(f"{session.name} has no worktree", fix="no merge is needed, because it edits its folder directly")
    if session.status in ("busy", "waiting"):
        raise StillRunning(f"{session.name} is in the middle of a turn", fix=f"run `tfx live wait -s {session.name}`")
    return session.record, session.record.worktree


FLOW = Flow(run=run_flow, params=LiveMergeParams, access="write", check="optional", worktrees=True)
