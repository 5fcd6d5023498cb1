"""What is asked of a run, and what is known about it."""

from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.lanes.protocol import Tokens
from tfx_plugin.state import paths
from tfx_plugin.state.words import Access, Billing, Outcome, Status


@dataclass(frozen=True)
class Check:
    command: str
    cwd: str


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
    session: str | None = None
    """The conversation on `lane` that this run takes up."""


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

    @property
    def folder(self) -> Path:
        return Path(paths.run_dir(self.id))

    @property
    def log_path(self) -> Path:
        return self.folder / "log"
