"""A team: subtasks side by side, each in a worktree of its own, then merged, checked and landed."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from tfx_plugin.flows.teams.delivery import Whole, deliver
from tfx_plugin.flows.teams.members import Piece, enlist, heed_messages, take_part
from tfx_plugin.flows.teams.splitting import split
from tfx_plugin.flows.work.orders import order, said
from tfx_plugin.flows.work.persistence import persist
from tfx_plugin.flows.work.quick import by_verifier, needs_opinion
from tfx_plugin.git import commits
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.gate import Gate
from tfx_plugin.runs.records import Job, Subtask, Worker
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.workshop import inside, tidy_up, trunk_of
from tfx_plugin.state.text import one_line, some_of

_REPORT_BYTES = 4000


def flow(crew: Crew, **material: str) -> None:
    request = crew.run.request
    # Until the work lands, what changes in the user's tree is the user's doing.
    with crew.tree.paused():
        _build(crew, material)
    if request.flow == "team" and needs_opinion(request):
        judge = by_verifier(crew)
        with crew.tree.watching():
            if setback := judge("merged"):
                mending = order(crew, "mend", request.role, lane=request.lane, task=request.task)
                persist(crew, mending, judge, known=setback)


def _build(crew: Crew, material: Mapping[str, str]) -> None:
    run, team = crew.run, crew.run.request.team
    assert team
    subtasks = team.assigned or split(crew, team.size, **material)
    lanes = itertools.cycle(team.lanes or [run.request.lane])
    subtasks = [
        dataclasses.replace(task, lane=task.lane or next(lanes), role=task.role or run.request.role)
        for task in subtasks
    ]
    enlist(run, [Worker(task.id, one_line(task.title, 72), str(task.role)) for task in subtasks])
    trunk = trunk_of(run.record)
    pieces = _work(crew, subtasks, trunk.catch_up(), material)
    run.stop_if_cancelled()
    _write_report(crew, subtasks, pieces)
    done = {name: piece.commit for name, piece in pieces.items() if piece}
    failed = [name for name in pieces if name not in done]
    try:
        writes = run.request.access != "read"
        whole = deliver(crew, trunk, done, lacks_pieces=bool(failed)) if writes and done else Whole("", "", [])
    finally:
        tidy_up(run)
    _report_shortfall(run.id, whole, failed, any_done=bool(done))


def _work(crew: Crew, subtasks: Sequence[Subtask], base: str, material: Mapping[str, str]) -> dict[str, Piece | None]:
    crew.gate = Gate(len(subtasks))
    crew.run.update(concurrency=crew.gate.limit)
    futures: dict[str, Future[Piece | None]] = {}
    with ThreadPoolExecutor(len(subtasks)) as pool:
        for index, task in enumerate(subtasks, start=1):
            needs = {name: futures[name] for name in task.depends_on}
            futures[task.id] = pool.submit(_member, crew.for_worker(task.id, index), task, base, needs, material)
    return {name: future.result() for name, future in futures.items()}


def _member(
    crew: Crew, task: Subtask, base: str, needs: Mapping[str, Future[Piece | None]], material: Mapping[str, str]
) -> Piece | None:
    request = crew.run.request
    earlier = {name: future.result() for name, future in needs.items()}

    def start() -> str:
        crew.run.stop_if_cancelled()
        commit = base
        for name, piece in earlier.items():
            if piece is None:
                raise NotDone("failed", f"it needs {name}, which did not finish", fix="")
            merged = commits.merge(crew.run.root, commit, piece.commit, f"Merge {name}")
            if merged.commit is None:
                raise NotDone("conflict", f"the work that it needs conflicts in {some_of(merged.conflicts)}", fix="")
            commit = merged.commit
        return commit

    def finish(asking: Order) -> Job:
        return persist(crew, asking, lambda _: None)

    def work(worktree: Worktree) -> Job:
        reports = "\n\n".join(f"{name}: {said(piece.job, _REPORT_BYTES)}" for name, piece in earlier.items() if piece)
        is_split = not (request.team and request.team.assigned)
        parts = {
            **material,
            "the_whole_of_which_your_task_is_one_part": request.task if is_split else None,
            "reports_of_the_work_you_build_on": reports,
            # It can pass only once all the parts are together.
            "check_that_must_pass": None,
        }
        cwd = inside(worktree, request.cwd)
        first = order(crew, "work", str(task.role), lane=task.lane, task=task.prompt, cwd=cwd, **parts)
        return heed_messages(crew, first, finish(first), finish)

    return take_part(crew, start, work)


def _write_report(crew: Crew, subtasks: Sequence[Subtask], pieces: Mapping[str, Piece | None]) -> None:
    path = crew.run.record.folder / "answer.md"
    with path.open("w", encoding="utf-8") as report:
        for task in subtasks:
            piece = pieces[task.id]
            answer = piece.job.answer_path.read_text(encoding="utf-8").strip() if piece else "It did not finish."
            report.write(f"## {task.id}: {one_line(task.title, 72)}\n{answer}\n\n")
    crew.run.update(answer_path=str(path))


def _report_shortfall(run_id: str, whole: Whole, failed: Sequence[str], *, any_done: bool) -> None:
    unfinished = [f"{', '.join(failed)} did not finish"] if failed else []
    message = "; ".join(unfinished + whole.faults)
    if whole.conflicts:
        raise NotDone("conflict", message, fix=f"run `tfx merge {run_id}` to resolve it")
    if failed:
        fix = f"`tfx resume {run_id}` tries again; `tfx merge {run_id}` lands what is there"
        raise NotDone("partial" if any_done else "failed", message, fix=fix)
