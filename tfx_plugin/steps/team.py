"""A team: a task is split, its parts are done side by side in worktrees, and the work is merged and landed."""

import dataclasses
import graphlib
import itertools
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tfx_plugin.config.files import require_sendable
from tfx_plugin.git import commits
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.routing.intent import find_intent
from tfx_plugin.routing.roles import role_table, unknown_name
from tfx_plugin.runs.concurrency import ConcurrencyLimit
from tfx_plugin.runs.context import Draft, RunContext, answer_of, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job, Worker
from tfx_plugin.runs.run import NotDone
from tfx_plugin.runs.worktrees import base_ref_of, inside, note_start, try_remove_merged
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line, some_of
from tfx_plugin.steps.answers import NONBLANK, TEXT, ask, list_of, object_of
from tfx_plugin.steps.landing import MergeResult, merge_and_land
from tfx_plugin.steps.proof import baseline_worktree
from tfx_plugin.steps.retry import work_until_accepted
from tfx_plugin.steps.workers import WorkerCommit, add_workers, pass_on_messages, run_worker, stop_if_a_worker_asked

MAX_SUBTASKS, MAX_FLEET_SUBTASKS = 10, 100
_LIKE_A_ROLE = re.compile(r"[a-z][a-z_-]*", re.IGNORECASE)

_REPORT_BYTES = 4000

_SUBTASK = {
    "id": NONBLANK | {"description": "a short name of letters, digits and dashes"},
    "title": TEXT,
    "prompt": NONBLANK | {"description": "all that its worker needs, with the files that are its own"},
    "role": TEXT | {"description": "leave it out for ordinary coding"},
    "depends_on": list_of(TEXT),
}
_SCHEMA = object_of({"subtasks": list_of(object_of(_SUBTASK) | {"required": ["id", "prompt"]}, minItems=1)})
_NAME_CHARS = 24


@dataclass(frozen=True)
class Subtask:
    id: str
    title: str
    prompt: str
    role: str | None = None
    lane: str | None = None
    depends_on: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class TeamParams:
    parallel: int = 1
    agents: list[str] = field(default_factory=list)
    """The lanes that the workers take in turn."""
    lead: str | None = None
    """The lane that splits the task."""
    max_subtasks: int | None = None
    assign: list[str] = field(default_factory=list)
    subtasks: list[Subtask] = field(default_factory=list)
    """What `build_team` makes of `assign`. Without any, a planner splits the task."""


P = TypeVar("P", bound=TeamParams)


def build_team(draft: Draft, params: P) -> P:
    """The params with their lanes and subtasks checked."""
    size = max(params.parallel, len(params.assign))
    most = params.max_subtasks or (MAX_FLEET_SUBTASKS if draft.request.fleet else MAX_SUBTASKS)
    if size > most:
        fix = f"ask for fewer, or raise the limit with --max-subtasks {size}"
        raise Misuse(f"{size} subtasks are more than the limit of {most}", fix=fix)
    if params.agents and draft.request.lane:
        raise Misuse("--agents does not go with --cli", fix="drop one of them")
    agents = list(dict.fromkeys(map(draft.usable_lane, params.agents)))
    subtasks = [_assigned_subtask(draft, number, text) for number, text in enumerate(params.assign, start=1)]
    if subtasks and params.lead:
        raise Misuse("--lead splits the task, and with --assign it is split already", fix="drop --lead")
    if subtasks and agents and all(task.lane for task in subtasks):
        raise Misuse("--agents has no effect when each --assign names its CLI", fix="drop --agents")
    draft.has_workers = True
    draft.first_lane = next(filter(None, [*agents, *(task.lane for task in subtasks)]), None)
    lead = params.lead and draft.usable_lane(params.lead)
    return dataclasses.replace(params, agents=agents, subtasks=subtasks, lead=lead)


def _assigned_subtask(draft: Draft, number: int, text: str) -> Subtask:
    """`cli:prompt:role`, in which the role is optional and the prompt may have colons."""
    cli, colon, prompt = text.partition(":")
    if not colon:
        raise Misuse(f"--assign '{one_line(text, 40)}' names no CLI", fix="write it as 'codex:the task:executor'")
    roles = role_table()
    before, _, last = prompt.rpartition(":")
    if before and last.strip().lower() in roles.roles:
        prompt, role = before, last.strip().lower()
    elif before and _LIKE_A_ROLE.fullmatch(last.rstrip()):
        # A mistyped reader would otherwise become a writer.
        unknown = unknown_name("role", last.rstrip(), roles.roles)
        fix = f"{unknown.fix}; if the word is part of the prompt, add a role after it, such as :{roles.default_role}"
        raise Misuse(f"in --assign, {unknown.message}", fix=fix)
    else:
        role = draft.named_role or (intent.role.name if (intent := find_intent(prompt)) else roles.default_role)
    require_sendable(prompt)
    lane = None if cli.strip().lower() == "auto" else draft.usable_lane(cli.strip())
    return Subtask(f"worker-{number}", one_line(prompt, 72), prompt, role, lane)


def team_baseline(ctx: RunContext) -> None:
    note_start(ctx.run)
    if ctx.run.request.access != "read":
        with baseline_worktree(ctx, base_ref_of(ctx.run.record).catch_up()) as prover:
            prover.baseline()


def run_team(ctx: RunContext, team: TeamParams, /, **material: str) -> None:
    # Until the work lands, what changes in the user's tree is the user's doing.
    with ctx.tree.paused():
        _build(ctx, team, material)


def _build(ctx: RunContext, team: TeamParams, material: Mapping[str, str]) -> None:
    run = ctx.run
    team_baseline(ctx)
    subtasks = team.subtasks or split_task(ctx, team, **material)
    if not team.subtasks:
        material = {**material, "the_whole_of_which_your_task_is_one_part": run.request.task}
    lanes = itertools.cycle(team.agents or [run.request.lane])
    subtasks = [
        dataclasses.replace(task, lane=task.lane or next(lanes), role=task.role or run.request.role)
        for task in subtasks
    ]
    add_workers(run, [Worker(task.id, one_line(task.title, 72), str(task.role)) for task in subtasks])
    base_ref = base_ref_of(run.record)
    results = _work(ctx, subtasks, base_ref.catch_up(), material)
    run.stop_if_cancelled()
    _write_report(ctx, subtasks, results)
    done = {name: finished.commit for name, finished in results.items() if finished}
    failed = [name for name in results if name not in done]
    is_complete = False
    try:
        writes = run.request.access != "read"
        merged = (
            merge_and_land(ctx, base_ref, done, lacks_branches=bool(failed))
            if writes and done
            else MergeResult("", "", [])
        )
        is_complete = not failed
    finally:
        try_remove_merged(run, may_resume=not is_complete)
    stop_if_a_worker_asked(run, failed)
    _report_shortfall(run.id, merged, failed, any_done=bool(done))


def _work(
    ctx: RunContext, subtasks: Sequence[Subtask], base: str, material: Mapping[str, str]
) -> dict[str, WorkerCommit | None]:
    ctx.concurrency = ConcurrencyLimit(len(subtasks))
    ctx.run.update(concurrency=ctx.concurrency.limit)
    futures: dict[str, Future[WorkerCommit | None]] = {}
    with ThreadPoolExecutor(len(subtasks)) as pool:
        for index, task in enumerate(subtasks, start=1):
            needs = {name: futures[name] for name in task.depends_on}
            futures[task.id] = pool.submit(_run_subtask, ctx.for_worker(task.id, index), task, base, needs, material)
    return {name: future.result() for name, future in futures.items()}


def _run_subtask(
    ctx: RunContext,
    task: Subtask,
    base: str,
    needs: Mapping[str, Future[WorkerCommit | None]],
    material: Mapping[str, str],
) -> WorkerCommit | None:
    request = ctx.run.request
    earlier = {name: future.result() for name, future in needs.items()}

    def start() -> str:
        ctx.run.stop_if_cancelled()
        commit = base
        for name, finished in earlier.items():
            if finished is None:
                raise NotDone("failed", f"it needs {name}, which did not finish", fix="")
            merged = commits.merge(ctx.run.root, commit, finished.commit, f"Merge {name}")
            if merged.commit is None:
                raise NotDone("conflict", f"the work that it needs conflicts in {some_of(merged.conflicts)}", fix="")
            commit = merged.commit
        return commit

    def finish(wanted: JobRequest) -> Job:
        return work_until_accepted(ctx, wanted, lambda *_: None)

    def work(worktree: Worktree) -> Job:
        reports = "\n\n".join(
            f"{name}: {answer_of(finished.job, _REPORT_BYTES)}" for name, finished in earlier.items() if finished
        )
        parts = {
            **material,
            "reports_of_the_work_you_build_on": reports,
            # It can pass only once all the parts are together.
            "check_that_must_pass": None,
        }
        cwd = inside(worktree, request.cwd)
        first = job_request(ctx, "work", str(task.role), lane=task.lane, task=task.prompt, cwd=cwd, **parts)
        return pass_on_messages(ctx, first, finish(first), finish)

    return run_worker(ctx, start, work)


def _write_report(ctx: RunContext, subtasks: Sequence[Subtask], results: Mapping[str, WorkerCommit | None]) -> None:
    path = ctx.run.record.folder / "answer.md"
    with path.open("w", encoding="utf-8") as report:
        for task in subtasks:
            finished = results[task.id]
            answer = finished.job.answer_path.read_text(encoding="utf-8").strip() if finished else "It did not finish."
            report.write(f"## {task.id}: {one_line(task.title, 72)}\n{answer}\n\n")
    ctx.run.update(answer_path=str(path))


def _report_shortfall(run_id: str, merged: MergeResult, failed: Sequence[str], *, any_done: bool) -> None:
    unfinished = [f"{', '.join(failed)} did not finish"] if failed else []
    message = "; ".join(unfinished + merged.problems)
    if merged.conflicts:
        raise NotDone("conflict", message, fix=f"run `tfx merge {run_id}` to resolve it")
    if failed:
        fix = f"`tfx resume {run_id}` tries again; `tfx merge {run_id}` lands what is there"
        raise NotDone("partial" if any_done else "failed", message, fix=fix)
    merged.require_complete(run_id)


def split_task(ctx: RunContext, team: TeamParams, /, **material: str) -> list[Subtask]:
    request, size = ctx.run.request, team.parallel
    task = (
        f"Split the original task into at most {size} subtasks. Workers will do them at the same time, each in a copy "
        "of the tree, so no two should edit the same file. One that needs another's work names it in depends_on. "
        f"The roles are: {', '.join(role_table().roles)}."
    )
    lane = team.lead or request.lane
    wanted = job_request(
        ctx, "split", "planner", lane=lane, task=task, cwd=None, original_task=request.task, **material
    )
    return ask(ctx, wanted, _SCHEMA, lambda plan: subtasks_of(plan, size))[0]


def subtasks_of(plan: dict[str, Any], size: int) -> list[Subtask]:
    """In an order that puts each after those it depends on. Raises ValueError for a plan that cannot run."""
    entries = {entry["id"]: entry for entry in plan["subtasks"]}
    if len(entries) < len(plan["subtasks"]):
        raise ValueError("two subtasks have the same id")
    if len(entries) > size:
        raise ValueError(f"it has {len(entries)} subtasks, and the most is {size}")
    needs = {key: list(dict.fromkeys(entry.get("depends_on", ()))) for key, entry in entries.items()}
    if missing := {other for others in needs.values() for other in others} - entries.keys():
        raise ValueError(f"depends_on names '{min(missing)}', which is not a subtask")
    if unknown := {entry.get("role") for entry in entries.values()} - {None, "", *role_table().roles}:
        raise ValueError(f"there is no role '{min(unknown)}'")
    try:
        ordered = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as cycle:
        raise ValueError(f"its dependencies form a cycle: {' → '.join(cycle.args[1])}") from None
    names = {key: _name(number, key) for number, key in enumerate(ordered, start=1)}
    return [
        Subtask(
            id=names[key],
            title=entries[key].get("title") or key,
            prompt=entries[key]["prompt"],
            role=entries[key].get("role") or None,
            depends_on=[names[other] for other in needs[key]],
        )
        for key in ordered
    ]


def _name(number: int, wanted: str) -> str:
    """Unique, and fit for a branch and a folder, whatever the model wrote."""
    return "-".join([str(number), *re.findall(r"[a-z0-9]+", wanted.lower()[:_NAME_CHARS])])
