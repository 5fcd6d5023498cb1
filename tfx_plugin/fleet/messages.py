"""The messages between machines. Temporal sees only names; anything that may hold file content travels by git.

The field names and the string constants here are the wire format, so they must not change within one VERSION.
"""

import typing
from dataclasses import dataclass, field

from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.records import CheckResult, Job, Problem
from tfx_plugin.state.literals import Access, Billing, CheckAccess

VERSION = "tfx1"
"""Part of every queue and ref name, which keeps incompatible releases apart."""
WORKFLOW, ACTIVITY = "errand", "attempt"
DECLINED, FAILED = "declined", "fault"


def lane_queue(lane: str | None) -> str:
    """The queue of a lane's jobs or, with no lane, the queue of checks, which every worker polls."""
    return f"{VERSION}-lane-{lane}" if lane else f"{VERSION}-checks"


def machine_queue(machine: str) -> str:
    return f"{VERSION}-machine-{machine}"


@dataclass(frozen=True)
class SignIn:
    lane: str
    billing: Billing


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker provides. It is also its identity in Temporal, whose list of pollers thus lists the fleet."""

    machine: str
    slots: int
    access: Access
    sign_ins: list[SignIn]

    def billing(self, lane: str) -> Billing | None:
        return next((sign_in.billing for sign_in in self.sign_ins if sign_in.lane == lane), None)

    def grants(self, access: Access) -> bool:
        order = typing.get_args(Access)
        return order.index(access) <= order.index(self.access)

    def takes(self, ticket: "Ticket") -> bool:
        has_lane = ticket.lane is None or self.billing(ticket.lane) is not None
        is_allowed = self.machine == ticket.holder if ticket.needs_holder else self.machine not in ticket.avoid
        return has_lane and is_allowed and self.grants(ticket.access)


@dataclass(frozen=True)
class Ticket:
    """Everything that Temporal learns about a job or a check: enough to route it to a worker."""

    key: str
    lane: str | None
    access: Access
    heartbeat_seconds: float
    holder: str | None = None
    """The machine that has the conversation. It is offered the job first."""
    avoid: list[str] = field(default_factory=list)
    needs_holder: bool = False
    """The prompt makes sense only in that conversation, so no other machine may begin a new one."""

    @property
    def queue(self) -> str:
        return machine_queue(self.holder) if self.holder and self.needs_holder else lane_queue(self.lane)


@dataclass(frozen=True)
class JobSpec:
    """What a worker needs to run a job."""

    role: str
    candidate: Candidate
    access: Access
    prompt: str
    """Used when the job starts a new conversation."""
    session: str | None
    follow_up: str
    """Used instead of the prompt when the session is continued."""
    schema: str | None


@dataclass(frozen=True)
class Payload:
    """The request that travels by git: a job or, when `brief` is None, a check."""

    check: str | None
    brief: JobSpec | None = None
    folder: str = "."
    """The working folder, relative to the repository's root."""
    setup: str | None = None
    index: str | None = None
    check_access: CheckAccess = "write"
    junit: str | None = None

    @property
    def access(self) -> Access:
        return self.brief.access if self.brief else self.check_access


@dataclass(frozen=True)
class Reply:
    """A worker's result."""

    machine: str
    job: Job | None = None
    check: CheckResult | None = None
    problem: Problem | None = None
    """Why there is neither a job nor a check. If this is None too, the attempt was cancelled."""
    notices: list[str] = field(default_factory=list)
    tests: str = "{}"
    """The result of each test in the check, as JSON."""

    @property
    def succeeded(self) -> bool:
        return self.job.outcome == "ok" if self.job else bool(self.check and self.check.passed)
