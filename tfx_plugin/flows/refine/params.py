"""What a refine run looks for, and its budget of jobs."""

import itertools
import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfx_plugin.flows.refine.regions import Region, find_regions
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.job import JobRequest, run_job
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.steps.council import CouncilParams, pick_reviewers
from tfx_plugin.steps.draft import Draft, Forecast

ATTEMPTS = 2


@dataclass(frozen=True)
class Kind:
    reader: str
    worker: str
    quarry: str
    rule: str
    """What holds for every plan; the planner and the worker are both told."""


KINDS = {
    "code": Kind(
        "architect",
        "cleanup",
        "faults of architecture and antipatterns: tangled dependencies, a module with several jobs, logic written "
        "twice, abstractions that leak or earn nothing, dead code",
        "Behaviour must stay the same.",
    ),
    "docs": Kind(
        "analyst",
        "writer",
        "faults in documents, comments and docstrings. Check every claim against the code, and report each that is "
        "false, each fact that is told in several places, and text about what no longer exists. Where the text is "
        "right and the code is wrong, report that as a defect of the code",
        "Only documents, and Python's comments and docstrings, may change: any other change is rejected. Give a "
        "repeated fact one home, and remove dead text. Never bend the text to fit a defect of the code.",
    ),
    "integrity": Kind(
        "code-reviewer",
        "executor",
        "states that the program can reach and that no type, error or test contains: unchecked input, ignored "
        "failures, half-done updates, races, values that should be impossible. Say how each is reached",
        "Absorb the state in a type or an explicit error, and pin it with a test that the check runs and that fails "
        "without the change. A change with no such test is rejected.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class RefineParams(CouncilParams):
    budget: int = 60
    max_plans: int = 5
    kind: str = ""
    paths: list[str] = field(default_factory=list)
    """With `kind`, what `prepare` reads at the start of the task."""

    @property
    def reserve(self) -> int:
        """The jobs that reading may not spend, so that something gets applied."""
        return min(ATTEMPTS * self.max_plans, max(ATTEMPTS, self.budget // 4))

    def regions(self, root: Path) -> list[Region]:
        return find_regions(root, self.paths, with_documents=self.kind == "docs")

    def affordable_regions(self, voices: int) -> int:
        return max(0, self.budget - self.reserve) // _jobs_per_region(voices)


def prepare(draft: Draft, params: RefineParams) -> RefineParams:
    """The task is the kind, then any paths, then any other words."""
    root, cwd = draft.root, Path(draft.request.cwd)
    kind, *words = draft.request.task.split() or [""]
    if kind.lower() not in KINDS:
        raise Misuse(f"say what to refine: {', '.join(KINDS)}", fix="put it first, as in: tfx refine docs src/")
    named = [(cwd / word).resolve() for word in itertools.takewhile(lambda word: _is_path(word, cwd), words)]
    for path in named:
        if not (os.path.exists(path) and path.is_relative_to(root)):
            raise Misuse(f"{path} is not in this project", fix="name a file or folder that is")
    params = replace(params, kind=kind.lower(), paths=[str(path.relative_to(root)) for path in named])
    role = draft.named_role or KINDS[params.kind].worker
    draft.change(task=f"Refine {draft.request.task}", role=role, retry="ralph", max_iterations=ATTEMPTS)
    params = pick_reviewers(draft, params)
    draft.forecast = _forecast(params, root, draft.lanes)
    return params


def _forecast(wanted: RefineParams, root: Path, available: AvailableLanes) -> Forecast:
    """Refuses a run that could apply nothing."""
    voices = len(wanted.lanes)
    if len({available.vendor(lane) for lane in wanted.lanes}) < 2:
        message = f"refine acts on what two vendors agree on, and has only {', '.join(wanted.lanes)}"
        raise Misuse(message, fix="name two with --lanes; `tfx doctor` shows which are ready")
    if not (regions := len(wanted.regions(root))):
        raise Misuse("there is no file to refine there", fix="name a folder with text files that git does not ignore")
    if not (read := min(regions, wanted.affordable_regions(voices))):
        least = next(n for n in itertools.count() if replace(wanted, budget=n).affordable_regions(voices))
        message = f"a budget of {wanted.budget} cannot read one region and apply one plan"
        raise Misuse(message, fix=f"pass --budget {least} or more")
    most = min(wanted.budget, read * _jobs_per_region(voices) + ATTEMPTS * wanted.max_plans)
    return Forecast(read * voices, most, wanted.budget, regions, read)


def _jobs_per_region(voices: int) -> int:
    """Each voice reads and may cross-examine; then one plans."""
    return 2 * voices + 1


def _is_path(word: str, cwd: Path) -> bool:
    """A mistyped path counts, or the budget would go on the whole project."""
    folder, slash, name = word.rpartition("/")
    return os.path.exists(cwd / word) or bool(slash and (not name or os.path.isdir(cwd / folder)))


class OverBudget(TfxError):
    """A job was not started."""


class Budget:
    """Every job counts: repairs, refusals, and those from before a resume."""

    def __init__(self, run: Run, limit: int) -> None:
        self.limit, self.spent = limit, len(run.store.jobs(run.id))
        self.held_back = 0
        """Jobs that are kept for later in the run."""
        self._lock = threading.Lock()

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.limit - self.held_back

    def run_job(self, run: Run, available: AvailableLanes, request: JobRequest, candidate: Candidate) -> Job:
        with self._lock:
            if self.is_spent:
                raise OverBudget("the budget ran out", fix="start anew with a larger --budget")
            self.spent += 1
        return run_job(run, available, request, candidate)
