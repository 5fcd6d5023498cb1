"""What is asked of a run and what is known about it, and the JSON that both are stored as.

Every field name here is a stored format: renaming or removing one needs a migration.
"""

import dataclasses
import json
import os
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from tfx_plugin.config.settings import SandboxSettings
from tfx_plugin.lanes import Tokens
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.literals import LIVE, Access, Billing, Outcome, Status

FORMAT_VERSION = 1
"""Of the public JSON."""
MAX_LISTED_TESTS = 1000
STOPPED = 124
"""The exit code of a check that ran out of time."""
FLEET_ATTEMPT = "fleet"
"""The flow of a run that a worker of the fleet makes for another machine."""
BRANCH_FLOW, QUEUE_FLOW = "branch", "queue"
"""The flows whose work goes on branches, and never into the user's tree."""
SCRATCH = "scratch"
"""The step of a job starts with this if its worktree is thrown away, whatever it writes there."""

T = TypeVar("T")


@dataclass(frozen=True)
class Check:
    command: str
    cwd: str
    origin: Literal["flag", "project", "found", "reply"] = "flag"
    """Given with --check, set by the project, found by triflux, or kept from a run that is done."""
    has_baseline: bool = True
    junit: str | None = None
    """A pattern for the JUnit XML files that it writes."""
    copied_from: str | None = None
    """If it runs in a copy, the folder whose dependencies that copy links to."""

    def moved(self, old_top: Path, new_top: Path) -> "Check":
        """The same check in another copy of the tree."""
        if old_top == new_top:
            return self
        cwd = new_top / Path(self.cwd).relative_to(old_top)
        cwd.mkdir(parents=True, exist_ok=True)
        # A path from the top is replaced with a relative one, which needs no quoting.
        command = self.command.replace(f"{old_top}/", f"{os.path.relpath(old_top, self.cwd)}/")
        return dataclasses.replace(self, command=command, cwd=str(cwd))


@dataclass(frozen=True)
class Proof:
    """What the check shows about a run's work. The lists name tests, where the runner reports them."""

    level: Literal["fixed", "tested", "passing", "reviewed", "none"] = "none"
    fixed: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    no_longer_run: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)

    def shortened(self) -> "Proof":
        lists: dict[str, Any] = {
            name: value[:MAX_LISTED_TESTS] for name, value in vars(self).items() if name != "level"
        }
        return Proof(self.level, **lists)


@dataclass(frozen=True)
class WorktreeSettings:
    """How a run's worktrees are prepared."""

    copy: list[str] = field(default_factory=list)
    setup: str | None = None
    is_untrusted: bool = False
    """They hold a stranger's code, so of the user's ignored files they get only the dependencies."""


@dataclass(frozen=True)
class Fleet:
    """A request whose jobs and checks run on other machines."""

    remote: str
    setup: str | None = None


@dataclass(frozen=True)
class Request:
    """What all flows share, settled before the run starts."""

    flow: str
    task: str
    cwd: str
    role: str
    access: Access
    lane: str | None = None
    """The lane that the user named, which nothing overrides."""
    excluded: list[str] = field(default_factory=list)
    """The built-in lanes that the user ruled out. No lane of their vendors gets a job."""
    authors: list[str] = field(default_factory=list)
    """The vendors whose work is to be reviewed, and whose lanes therefore come last."""
    check: Check | None = None
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    """What the check may do."""
    added_dirs: list[str] = field(default_factory=list)
    """The real paths of the folders that writers may change besides their own."""
    skill: str = ""
    context: str = ""
    continues: str | None = None
    """The job whose conversation this run takes up."""
    retry: str = "1"
    max_iterations: int | None = None
    chain: list[Candidate] = field(default_factory=list)
    """The models that `--retry auto-escalate` or `--retry ladder` tries in turn."""
    model: str | None = None
    effort: str | None = None
    """With `model`, what the user asked of the jobs that do the task."""
    images: list[str] = field(default_factory=list)
    budget: float | None = None
    """In dollars."""
    wait_for_quota: bool = False
    fleet: Fleet | None = None
    worktrees: WorktreeSettings | None = None
    """None if the run makes none."""
    params: str = "{}"
    """The flow's own params, as JSON."""


@dataclass(frozen=True)
class Problem:
    message: str
    fix: str


@dataclass(frozen=True)
class CheckResult:
    command: str
    exit_code: int
    seconds: float
    log_path: str
    machine: str | None = None

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def was_stopped(self) -> bool:
        return self.exit_code == STOPPED

    @property
    def tests_path(self) -> str:
        """The result of each test is in this file, if the runner reported any."""
        return f"{self.log_path}.tests.json"


@dataclass(frozen=True)
class Job:
    id: str
    step: str
    role: str
    lane: str
    model: str
    effort: str | None
    started: float
    billing: Billing = "unknown"
    outcome: Outcome | None = None
    """None while it runs."""
    seconds: float = 0
    tokens: Tokens = field(default_factory=Tokens)
    session: str | None = None
    error: Problem | None = None
    resets_at: float | None = None
    cli: str = ""
    vendor: str = ""
    access: Access = "read"
    worker: str | None = None
    machine: str | None = None
    """The fleet machine that has taken it."""
    only_model: bool = False
    """The vendor refused this model, and not the lane."""
    dollars: float | None = None
    """At list price. None if that is not known."""

    @property
    def run_id(self) -> str:
        return self.id.partition(".")[0]

    @property
    def folder(self) -> Path:
        return Path(paths.run_dir(self.run_id), self.id.partition(".")[2])

    @property
    def answer_path(self) -> Path:
        return self.folder / "answer.md"


@dataclass(frozen=True)
class Cost:
    """What some jobs took together."""

    input: int
    output: int
    cached: int
    cached_share: float
    """Of `input`, from 0 to 1."""
    dollars: float | None
    """At list price. None if a job has no price."""
    known_dollars: float
    """What the jobs that have a price cost."""
    unpriced_jobs: int
    on_subscription: bool
    """A subscription paid for at least one of the jobs."""

    def __str__(self) -> str:
        if self.dollars is not None:
            return money(self.dollars)
        return f"at least {money(self.known_dollars)}" if self.known_dollars else "unknown"


def total_cost(jobs: Iterable[Job]) -> Cost:
    """Jobs that are still running are left out."""
    ended = [job for job in jobs if job.outcome]
    read, cached = sum(job.tokens.input for job in ended), sum(job.tokens.cached for job in ended)
    known, unpriced = round(sum(job.dollars or 0.0 for job in ended), 8), sum(job.dollars is None for job in ended)
    return Cost(
        input=read,
        output=sum(job.tokens.output for job in ended),
        cached=cached,
        cached_share=round(cached / read, 4) if read else 0.0,
        dollars=None if unpriced else known,
        known_dollars=known,
        unpriced_jobs=unpriced,
        on_subscription=any(job.billing == "subscription" for job in ended),
    )


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.1 or not dollars else f"${max(dollars, 0.0001):.4f}"


@dataclass(frozen=True)
class Worker:
    """One worker of a team or a race."""

    name: str
    title: str
    role: str
    status: Literal["pending", "running", "completed", "failed", "stopped"] = "pending"
    started: float | None = None
    ended: float | None = None


@dataclass(frozen=True)
class Branch:
    """Work that has not landed."""

    name: str
    worktree: str

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]


@dataclass(frozen=True)
class RunRecord:
    id: str
    root: str
    flow: str
    title: str
    access: Access
    started: float
    status: Status = "running"
    ended: float | None = None
    pid: int | None = None
    host_session: str | None = None
    """The Claude Code session that started it."""
    verified: bool | None = None
    check: CheckResult | None = None
    proof: Proof | None = None
    before: str | None = None
    after: str | None = None
    """With `before`, the snapshots of the working tree."""
    changed: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    error: Problem | None = None
    answer_path: str | None = None
    workers: list[Worker] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    concurrency: int | None = None
    resumes: int = 0
    merges: str | None = None
    """The run whose kept branches this one lands."""
    losers: list[str] = field(default_factory=list)
    """The racers whose work this run did not land."""

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    @property
    def folder(self) -> Path:
        return Path(paths.run_dir(self.id))

    @property
    def log_path(self) -> Path:
        return Path(paths.run_log(self.id))

    @property
    def remote_job_files(self) -> list[Path]:
        """A file for each job or check that was sent to the fleet and has not been collected."""
        return sorted(self.folder.glob("errand-*.json"))


def encode(record: object) -> str:
    return json.dumps(record, default=vars)


def public_fields(value: Any) -> dict[str, Any]:
    """A result's public JSON fields: its own, unless it has an `as_json`."""
    return value if isinstance(value, dict) else getattr(value, "as_json", None) or vars(value)


def decode(kind: type[T], text: str) -> T:
    """A stored record. A missing field takes its default; an unknown one is an error, or its data would be lost."""
    return typing.cast(T, _from_json(kind, json.loads(text), strict=True))


def from_json(kind: type[T], value: object) -> T:
    """A record out of JSON that may have other keys too, such as a report or a model's answer."""
    return typing.cast(T, _from_json(kind, value, strict=False))


def _from_json(kind: Any, value: Any, *, strict: bool) -> Any:
    if isinstance(value, list):
        return [_from_json(typing.get_args(kind)[0], item, strict=strict) for item in value]
    if not isinstance(value, dict) or typing.get_origin(kind) is dict:
        return value
    record = typing.cast(type, next(each for each in (kind, *typing.get_args(kind)) if dataclasses.is_dataclass(each)))
    types = {field.name: field.type for field in dataclasses.fields(record)}
    if strict and (unknown := value.keys() - types.keys()):
        message = f"a stored {record.__name__} has a field that this triflux does not know: {min(unknown)}"
        raise TfxError(message, fix="update triflux")
    return record(**{name: _from_json(types[name], value[name], strict=strict) for name in types if name in value})
