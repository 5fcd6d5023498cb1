"""The table in which a queue ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size

from tfx_plugin.flows.queue.tasks import Task
from tfx_plugin.runs import branch_runs, lookup
from tfx_plugin.runs.records import Job, Problem, RunRecord, total_cost
from tfx_plugin.runs.store import Store
from tfx_plugin.state.text import one_line
from tfx_plugin.steps.pulls import subject_of

_HEADINGS = ("task", "run", "status", "proof", "branch or pull request", "cost")
_TITLE_CHARS, _PROBLEM_CHARS = 44, 300


@dataclass(frozen=True)
class Row:
    """One task. The fields are public JSON, and are stored."""

    task: str
    issue: int | None = None
    run: str | None = None
    status: str = "waiting"
    proof: str | None = None
    branch: str | None = None
    pull_request_url: str | None = None
    cost: str = ""
    error: Problem | None = None


def waiting_row(task: Task) -> Row:
    return Row(subject_of(task.text), task.issue)


def row_of(store: Store, task: Task, record: RunRecord) -> Row:
    pull, has_landed = branch_runs.pull_of(store, record), branch_runs.has_landed(store, record)
    return Row(
        subject_of(task.text),
        task.issue,
        record.id,
        "done" if has_landed else record.status,
        record.proof.level if record.proof and lookup.is_verified(record) else None,
        record.branches[0].name if record.branches else None,
        pull.url if pull else None,
        _cost([job for each in branch_runs.conversation(store, record) for job in store.jobs(each.id)]),
        None if has_landed else record.error,
    )


def _cost(jobs: Sequence[Job]) -> str:
    return str(total_cost(jobs)) if jobs else ""


def table(rows: Sequence[Row]) -> str:
    cells = [_HEADINGS, *map(_cells, rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(set_cell_size, line, widths)).rstrip() for line in cells]
    for row in rows:
        if row.error:
            lines += ["", f"{row.run or row.task}: {one_line(row.error.message, _PROBLEM_CHARS)}", f"  {row.error.fix}"]
    return "\n".join(lines)


def _cells(row: Row) -> tuple[str, ...]:
    title = one_line(f"#{row.issue} {row.task}" if row.issue else row.task, _TITLE_CHARS)
    return title, *(
        cell or "-" for cell in (row.run, row.status, row.proof, row.pull_request_url or row.branch, row.cost)
    )
