"""What a refine run looks for, and how far its budget reaches."""

import itertools
import os
from dataclasses import dataclass, replace
from pathlib import Path

from tfx_plugin.flows.refining.budget import Forecast
from tfx_plugin.flows.refining.regions import Region, find_regions
from tfx_plugin.git.command import find_root
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.records import Request
from tfx_plugin.runs.roster import Roster
from tfx_plugin.state.errors import Misuse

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


@dataclass(frozen=True)
class Refinement:
    kind: str
    paths: list[str]
    budget: int
    max_plans: int

    @property
    def reserve(self) -> int:
        """The jobs that reading may not spend, so that something gets applied."""
        return min(ATTEMPTS * self.max_plans, max(ATTEMPTS, self.budget // 4))

    def regions(self, root: Path) -> list[Region]:
        return find_regions(root, self.paths, with_documents=self.kind == "docs")

    def affordable_regions(self, voices: int) -> int:
        return max(0, self.budget - self.reserve) // _jobs_per_region(voices)


def read_request(text: str, cwd: Path, *, budget: int, max_plans: int) -> Refinement:
    """`text` is the kind, then any paths, then any other words."""
    kind, *words = text.split() or [""]
    if kind.lower() not in KINDS:
        raise Misuse(f"say what to refine: {', '.join(KINDS)}", fix="put it first, as in: tfx refine docs src/")
    root = find_root(cwd)
    named = [(cwd / word).resolve() for word in itertools.takewhile(lambda word: _is_path(word, cwd), words)]
    for path in named:
        if not (os.path.exists(path) and path.is_relative_to(root)):
            raise Misuse(f"{path} is not in this project", fix="name a file or folder that is")
    return Refinement(kind.lower(), [str(path.relative_to(root)) for path in named], budget, max_plans)


def forecast(request: Request, root: Path, roster: Roster) -> Forecast:
    """Refuses a run that could apply nothing."""
    wanted, voices = decode(Refinement, request.particulars), len(request.voices)
    if request.access == "read":
        raise Misuse("refine applies plans, and this worker may only read", fix="drop --access and --role")
    if len({roster.vendor(lane) for lane in request.voices}) < 2:
        message = f"refine acts on what two vendors agree on, and has only {', '.join(request.voices)}"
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
