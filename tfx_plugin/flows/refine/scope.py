"""What a refine run covers: its kind, its budget of jobs, the regions that it reads, and what counts as prose."""

import ast
import itertools
import os
import posixpath
import re
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfx_plugin.git import changes, commits, secrets
from tfx_plugin.git.command import TOOL_CACHES, git, split_paths
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import Draft, Forecast
from tfx_plugin.runs.job import JobRequest, run_job
from tfx_plugin.runs.records import Job
from tfx_plugin.runs.run import Run
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.council import CouncilParams, pick_reviewers

ATTEMPTS = 2


MAX_REGION_BYTES, MAX_REGION_FILES = 200_000, 150
_RECENT_COMMITS = 300
_GENERATED = ("*.lock", "*-lock.*", "go.sum", "*.min.*", "*.svg", *(f"{cache}/**" for cache in TOOL_CACHES))


# Not every .txt: requirements.txt and CMakeLists.txt drive a build.
_DOCUMENT = r"\.(md|markdown|rst|adoc|asciidoc)$|(^|/)(readme|changelog|changes|contributing|news|todo)(\.txt)?$"
# Comments that run: the shebang, and the block in which a script names the packages to install.
_EXECUTABLE_COMMENT = re.compile(rb"\A#!.*|^# /// script\r?(?:\n#.*)+", re.MULTILINE)
_PLAIN_FILE = "100644"


@dataclass(frozen=True)
class Kind:
    reader: str
    worker: str
    looks_for: str
    rule: str
    """A rule for every plan. Both the planner and the worker are given it."""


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


class OverBudget(TfxError):
    """A job was not started."""


@dataclass(frozen=True)
class Region:
    files: list[str]

    @property
    def name(self) -> str:
        return some_of(list(dict.fromkeys(f"{posixpath.dirname(file) or '.'}/" for file in self.files)), 3)


@dataclass(frozen=True, kw_only=True)
class RefineParams(CouncilParams):
    budget: int = 60
    max_plans: int = 5
    kind: str = ""
    paths: list[str] = field(default_factory=list)
    """`prepare` parses `kind` and `paths` from the start of the task."""

    @property
    def reserve(self) -> int:
        """The jobs that reading may not spend, so that something gets applied."""
        return min(ATTEMPTS * self.max_plans, max(ATTEMPTS, self.budget // 4))

    def regions(self, root: Path) -> list[Region]:
        return find_regions(root, self.paths, with_documents=self.kind == "docs")

    def affordable_regions(self, lane_count: int) -> int:
        return max(0, self.budget - self.reserve) // _jobs_per_region(lane_count)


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
    lane_count = len(wanted.lanes)
    if len({available.vendor(lane) for lane in wanted.lanes}) < 2:
        message = f"refine acts on what two vendors agree on, and has only {', '.join(wanted.lanes)}"
        raise Misuse(message, fix="name two with --lanes; `tfx doctor` shows which are ready")
    if not (regions := len(wanted.regions(root))):
        raise Misuse("there is no file to refine there", fix="name a folder with text files that git does not ignore")
    if not (read := min(regions, wanted.affordable_regions(lane_count))):
        least = next(n for n in itertools.count() if replace(wanted, budget=n).affordable_regions(lane_count))
        message = f"a budget of {wanted.budget} cannot read one region and apply one plan"
        raise Misuse(message, fix=f"pass --budget {least} or more")
    most = min(wanted.budget, read * _jobs_per_region(lane_count) + ATTEMPTS * wanted.max_plans)
    return Forecast(read * lane_count, most, wanted.budget, regions, read)


def _jobs_per_region(lane_count: int) -> int:
    """Each lane reads the region and may rule on disputed findings. Then one lane writes the plans."""
    return 2 * lane_count + 1


def _is_path(word: str, cwd: Path) -> bool:
    """A mistyped path counts as a path. Otherwise the budget would be spent on the whole project."""
    folder, slash, name = word.rpartition("/")
    return os.path.exists(cwd / word) or bool(slash and (not name or os.path.isdir(cwd / folder)))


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
                raise OverBudget("the budget ran out", fix="start a new run with a larger --budget")
            self.spent += 1
        return run_job(run, available, request, candidate)


# Regions, each small enough for one worker to read whole


def find_regions(root: Path, paths: Sequence[str], *, with_documents: bool) -> list[Region]:
    """Documents come first, then the code that has changed most often in recent commits."""
    sizes = _text_files(root, paths)
    log = git(root, "log", f"-{_RECENT_COMMITS}", "-z", "--format=", "--name-only", "--no-renames", ok=(0, 128))
    edits = Counter(split_paths(log))
    documents = split_into_regions({file: size for file, size in sizes.items() if is_document(file) and with_documents})
    code = split_into_regions({file: size for file, size in sizes.items() if not is_document(file)})
    return documents + sorted(code, key=lambda region: -sum(edits[file] for file in region.files))


def split_into_regions(sizes: Mapping[str, int]) -> list[Region]:
    """Neighbours stay together, and a folder is cut only if no region could hold it."""

    def fits(files: Sequence[str]) -> bool:
        return len(files) <= MAX_REGION_FILES and sum(sizes[file] for file in files) <= MAX_REGION_BYTES

    regions: list[list[str]] = []
    for _, group in itertools.groupby(sorted(sizes, key=posixpath.split), posixpath.dirname):
        folder = list(group)
        for piece in [folder] if fits(folder) else [[file] for file in folder]:
            if regions and fits(regions[-1] + piece):
                regions[-1] += piece
            else:
                regions.append(piece)
    return [Region(files) for files in regions]


def _text_files(root: Path, paths: Sequence[str]) -> dict[str, int]:
    wanted = [f":(literal){path}" for path in paths] + [f":(exclude,glob)**/{pattern}" for pattern in _GENERATED]
    listing = git(
        root, "grep", "-Ilz", "--no-color", "--untracked", "--no-recurse-submodules", "", "--", *wanted, ok=(0, 1)
    )
    sizes = {file: os.lstat(root / file).st_size for file in split_paths(listing) if not secrets.is_secret_name(file)}
    return {file: size for file, size in sizes.items() if size <= changes.MAX_FILE_BYTES}


# Proving that a change touches only text that never runs


def is_document(file: str) -> bool:
    return re.search(_DOCUMENT, file, re.IGNORECASE) is not None


def is_python(file: str) -> bool:
    return file.endswith((".py", ".pyi"))


def code_changes(root: Path, old: str, new: str) -> list[str]:
    """The files in which two commits may differ in more than prose. What cannot be proved prose counts as code."""
    changed = commits.changes(root, old, new)
    return [file for file, change in changed.items() if not _changes_only_prose(root, file, *change)]


def is_same_python(old: bytes, new: bytes) -> bool:
    """Whether they differ only in comments, docstrings and layout."""
    try:
        return _program(old) == _program(new)
    except (SyntaxError, ValueError, RecursionError):
        return False


def _changes_only_prose(root: Path, file: str, old: commits.Entry, new: commits.Entry) -> bool:
    if is_document(file):
        return {old.mode, new.mode} <= {commits.ABSENT, _PLAIN_FILE}
    if is_python(file) and old.mode == new.mode and new.mode.startswith("100"):
        return is_same_python(git(root, "cat-file", "blob", old.id), git(root, "cat-file", "blob", new.id))
    return False


def _program(source: bytes) -> tuple[list[bytes], str]:
    tree = ast.parse(source)
    # A docstring runs too if it holds a doctest, or if its module reads it, as one that uses docopt does.
    for node in ast.walk(tree) if b"__doc__" not in source else ():
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            docstring = ast.get_docstring(node)
            if docstring is not None and ">>>" not in docstring:
                del node.body[0]
    return _EXECUTABLE_COMMENT.findall(source), ast.dump(tree)
