"""What is known about a run that works on a branch of its own, and about the replies that go on with it."""

from dataclasses import dataclass, field

from tfx_plugin.runs.records import Branch, Request, RunRecord, decode
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse

# Steps of the journal, which other runs and commands read.
CONTINUED_BY, DROPPED, COMMIT, PULL = "continued-by", "dropped", "commit", "pull-request"
LAST_MERGE = "last-merge"
"""The step in which `tfx merge` tells a run that more of its work has landed."""
DELIVERED = "delivered-before-drop"
"""The run's work was in a pull request, or merged with git, by the time that it was dropped."""


@dataclass(frozen=True)
class BranchParams:
    branch_name: str | None = None
    open_pr: bool = False
    issue: int | None = None
    start: str = ""
    """The commit that the branch starts from."""
    base: str | None = None
    """The branch that was checked out then, or the one that `fixes` are about."""
    fixes: list[str] = field(default_factory=list)
    """The ids of findings, if the task is to fix those."""


@dataclass(frozen=True)
class OpenedPull:
    number: int
    url: str


def latest_of(store: Store, record: RunRecord) -> RunRecord:
    """The last reply, which has taken the branch over. For any other kind of run, the run itself."""
    while (successor := store.step(record.id, CONTINUED_BY)) and (found := store.with_prefix(successor)):
        record = found[0]
    return record


def conversation(store: Store, record: RunRecord) -> list[RunRecord]:
    """The runs that this one continues, oldest first, and then itself."""
    records = [record]
    while (job := store.request(records[0].id).continues) and (found := store.with_prefix(job.partition(".")[0])):
        records.insert(0, found[0])
    return records


def undelivered(store: Store, record: RunRecord) -> list[RunRecord]:
    """This run, after those of its conversation since the last one that finished with a change."""
    records = conversation(store, record)
    finished = [
        place
        for place, each in enumerate(records[:-1])
        if (each.status == "done" and each.changed) or store.step(each.id, COMMIT)
    ]
    return records[max(finished, default=-1) + 1 :]


def params_of(request: Request) -> BranchParams:
    return decode(BranchParams, request.params)


def pull_of(store: Store, record: RunRecord) -> OpenedPull | None:
    saved = (store.step(each.id, PULL) for each in reversed(conversation(store, record)))
    return next((decode(OpenedPull, text) for text in saved if text), None)


def has_landed(store: Store, record: RunRecord) -> bool:
    return not record.branches and store.step(record.id, LAST_MERGE) is not None


def require_open(store: Store, record: RunRecord) -> None:
    """Refuses to go on with a branch that is no longer this run's."""
    if store.step(record.id, DROPPED):
        raise Misuse(f"run {record.id} was dropped", fix="start a new run with `tfx auto`")
    if (latest := latest_of(store, record)).id != record.id:
        raise Misuse(f"run {latest.id} has gone on with the branch of {record.id}", fix=f"see `tfx result {latest.id}`")


def waiting_branches(store: Store, record: RunRecord) -> list[Branch]:
    """The kept branches whose work is still meant to land. That of a race's losers is not."""
    is_decided = record.flow == "race" and (record.status == "done" or record.changed or _was_merged(store, record))
    if is_decided or record.access == "read" or record.flow == "review":
        return []
    return [branch for branch in record.branches if branch.short_name not in record.losers]


def _was_merged(store: Store, record: RunRecord) -> bool:
    merge = store.step(record.id, LAST_MERGE)
    return bool(merge and any(run.changed for run in store.with_prefix(merge)))
