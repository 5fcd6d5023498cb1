"""Landing a live session's worktree. It is a run, so it can be checked first and undone after."""

from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.config.project import approved_setup
from tfx_plugin.flows import (
    Flow,
)
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.live import contacts, credit, desks, records
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.records import Desk, Member, Merge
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
class _BaseRefFrom(BaseRef):
    base: str

    def tip(self) -> str:
        return super().tip() or self.base


@dataclass(frozen=True)
class LiveMergeParams:
    session: str


def request_for(contact: Contact, check: str | None) -> Request:
    _, desk = _at_rest(contact)
    if not desks.unmerged(desk):
        raise TfxError(f"{contact.name} has nothing to merge", fix="`tfx live board` shows who has")
    root = Path(desk.root)
    current = settings.load(root)
    return Request(
        flow="live_merge",
        task=f"merge the work of {contact.name}",
        cwd=desk.root,
        role=role_table().default_role,
        access="write",
        check=None if check is None else given_check(check, root),
        retry="0",
        worktrees=WorktreeSettings(
            copy=list(current.worktree_copy), setup=check and approved_setup(root, current, lambda _: False)
        ),
        params=encode(LiveMergeParams(contact.name)),
    )


def run_flow(ctx: RunContext, params: LiveMergeParams) -> None:
    run, name = ctx.run, params.session
    with records.lock(f"to-{name}"):  # Nobody sets it to work meanwhile.
        member, desk = _at_rest(contacts.find(name, None, run.root))
        worktree, again = desks.worktree_of(desk), f"tfx live merge -s {name}"
        restore_worktree(run, worktree, ctx.lanes.settings.worktree_copy)
        require_resolved(worktree, again)
        work = commit_all(worktree, f"The work of {name}")
        result = merge_and_land(ctx, _BaseRefFrom(run.root, run.id, desks.common_base(desk)), {name: work})
        if result.conflicts:
            worktree.begin_merge(result.start)
        merges = [*desk.merges, Merge(run.id, result.start if result.conflicts else work)]
        records.save(replace(member, desk=replace(desk, merges=merges)))
    if result.conflicts:
        fix = f"have the markers in {desk.path} resolved, then run `{again}` again"
        raise NotDone("conflict", f"nothing has landed: {result.problems[0]}", fix=fix)
    credit.note(run.root, run.record.changed, result.start, member.cli)
    try_remove_merged(run)


def _at_rest(contact: Contact) -> tuple[Member, Desk]:
    if not (contact.member and contact.member.desk):
        raise Misuse(f"{contact.name} has no worktree", fix="what it writes is in its folder already")
    if contact.status in ("busy", "waiting"):
        raise StillRunning(f"{contact.name} is in the middle of a turn", fix=f"run `tfx live wait -s {contact.name}`")
    return contact.member, contact.member.desk


FLOW = Flow(run=run_flow, params=LiveMergeParams, access="write", check="optional", worktrees=True)
