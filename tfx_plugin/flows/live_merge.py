"""Landing a live session's worktree. It is a run, so it can be checked first and undone after."""

from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.flows.intake.requests import given_check
from tfx_plugin.flows.intake.staffing import approved_setup
from tfx_plugin.flows.intake.start import start
from tfx_plugin.flows.teams.delivery import deliver
from tfx_plugin.flows.teams.members import commit_all, require_resolved
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.live import contacts, credit, desks, records
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.records import Desk, Member, Merge
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Request, Team
from tfx_plugin.runs.roster import Roster
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.workshop import restore, tidy_up
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError


@dataclass(frozen=True)
class _TrunkFrom(BaseRef):
    base: str

    def tip(self) -> str:
        return super().tip() or self.base


def merge(contact: Contact, check: str | None) -> str:
    """Returns the run's id."""
    _, desk = _at_rest(contact)
    if not desks.unmerged(desk):
        raise TfxError(f"{contact.name} has nothing to merge", fix="`tfx live board` shows who has")
    root = Path(desk.root)
    current = settings.load(root)
    request = Request(
        flow="live_merge",
        task=f"merge the work of {contact.name}",
        cwd=desk.root,
        role=role_table().default_role,
        access="write",
        check=None if check is None else given_check(check, root),
        retry="0",
        team=Team(copy=list(current.worktree_copy), setup=check and approved_setup(root, current, lambda _: False)),
        particulars=contact.name,
    )
    return start(request, root, Roster(current), ())


def flow(crew: Crew) -> None:
    run, name = crew.run, crew.run.request.particulars
    with records.lock(f"to-{name}"):  # Nobody sets it to work meanwhile.
        member, desk = _at_rest(contacts.find(name, None, run.root))
        worktree, again = desks.worktree_of(desk), f"tfx live merge -s {name}"
        restore(run, worktree, crew.roster.settings.worktree_copy)
        require_resolved(worktree, again)
        work = commit_all(worktree, f"The work of {name}")
        whole = deliver(crew, _TrunkFrom(run.root, run.id, desks.common_base(desk)), {name: work})
        if whole.conflicts:
            worktree.begin_merge(whole.start)
        merges = [*desk.merges, Merge(run.id, whole.start if whole.conflicts else work)]
        records.save(replace(member, desk=replace(desk, merges=merges)))
    if whole.conflicts:
        fix = f"have the markers in {desk.path} resolved, then run `{again}` again"
        raise NotDone("conflict", f"nothing has landed: {whole.faults[0]}", fix=fix)
    credit.note(run.root, run.record.changed, whole.start, member.cli)
    tidy_up(run)


def _at_rest(contact: Contact) -> tuple[Member, Desk]:
    if not (contact.member and contact.member.desk):
        raise Misuse(f"{contact.name} has no worktree", fix="what it writes is in its folder already")
    if contact.status in ("busy", "waiting"):
        raise StillRunning(f"{contact.name} is in the middle of a turn", fix=f"run `tfx live wait -s {contact.name}`")
    return contact.member, contact.member.desk
