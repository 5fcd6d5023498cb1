"""What is asked of a run, and what is known about it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tfx_plugin.lanes import Tokens
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.state import paths
from tfx_plugin.state.literals import LIVE, Access, Billing, Outcome, Status

FLEET_ATTEMPT = "fleet"
"""The flow of a run that a worker of the fleet makes for another machine."""


@dataclass(frozen=True)
class Check:
    command: str
    cwd: str


@dataclass(frozen=True)
class Subtask:
    id: str
    title: str
    prompt: str
    role: str | None = None
    lane: str | None = None
    depends_on: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Team:
    """How a request's work is spread over worktrees."""

    size: int = 1
    lanes: list[str] = field(default_factory=list)
    """The lanes that the user named for its members."""
    assigned: list[Subtask] = field(default_factory=list)
    copy: list[str] = field(default_factory=list)
    setup: str | None = None


@dataclass(frozen=True)
class Fleet:
    """A request whose jobs and checks run on other machines."""

    remote: str
    setup: str | None = None


@dataclass(frozen=True)
class Request:
    """Everything that a flow needs, settled before the run starts."""

    flow: str
    task: str
    cwd: str
    role: str
    access: Access
    lane: str | None = None
    """The lane that the user named, which nothing overrides."""
    check: Check | None = None
    retry: str = "1"
    skill: str = ""
    context: str = ""
    continues: str | None = None
    """The job whose conversation this run takes up."""
    max_iterations: int | None = None
    chain: list[Candidate] = field(default_factory=list)
    wait_for_quota: bool = False
    lead: str | None = None
    """The lane that plans and splits."""
    team: Team | None = None
    fleet: Fleet | None = None
    merges: str | None = None
    """For `tfx merge`: the run whose branches are to land."""
    branches: list[str] = field(default_factory=list)
    voices: list[str] = field(default_factory=list)
    """The lanes of a council."""
    particulars: str = ""
    """What only this flow needs: a record of its own, encoded."""

    @property
    def has_members(self) -> bool:
        """Whether workers go side by side, which is something to watch."""
        return self.team is not None and self.flow in ("team", "race", "deep")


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
    """The member of the fleet that has taken it."""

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
class Worker:
    """A member of a team or a race."""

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

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    @property
    def folder(self) -> Path:
        return Path(paths.run_dir(self.id))

    @property
    def log_path(self) -> Path:
        return self.folder / "log"

    @property
    def errands(self) -> list[Path]:
        """A file for each job or check that was sent to the fleet and has not been collected."""
        return sorted(self.folder.glob("errand-*.json"))
