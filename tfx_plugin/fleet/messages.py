"""What machines tell each other. Temporal sees names alone; whatever may hold file content goes by git."""

import typing
from dataclasses import dataclass, field

from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs.records import CheckResult, Job, Problem
from tfx_plugin.state.literals import Access, Billing

VERSION = "tfx1"
"""In the name of every queue and ref, so that releases that would misread each other never meet."""
WORKFLOW, ACTIVITY = "errand", "attempt"
DECLINED, FAULT = "declined", "fault"


def lane_queue(lane: str | None) -> str:
    """With no lane, the queue of checks, which every worker takes."""
    return f"{VERSION}-lane-{lane}" if lane else f"{VERSION}-checks"


def machine_queue(machine: str) -> str:
    return f"{VERSION}-machine-{machine}"


@dataclass(frozen=True)
class SignIn:
    lane: str
    billing: Billing


@dataclass(frozen=True)
class Offer:
    """A worker's identity in Temporal, whose list of pollers is thus the list of the fleet."""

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
        is_welcome = self.machine == ticket.holder if ticket.needs_holder else self.machine not in ticket.avoid
        return has_lane and is_welcome and self.grants(ticket.access)


@dataclass(frozen=True)
class Ticket:
    """All that Temporal learns of a job or a check."""

    key: str
    lane: str | None
    access: Access
    heartbeat_seconds: float
    holder: str | None = None
    """The machine that has the conversation, and is asked first."""
    avoid: list[str] = field(default_factory=list)
    needs_holder: bool = False
    """The prompt makes sense only in that conversation, so no other machine may begin a new one."""

    @property
    def queue(self) -> str:
        return machine_queue(self.holder) if self.holder and self.needs_holder else lane_queue(self.lane)


@dataclass(frozen=True)
class Brief:
    role: str
    candidate: Candidate
    access: Access
    prompt: str
    """For a worker with no history."""
    session: str | None
    follow_up: str
    """In place of the prompt, where the session goes on."""
    schema: str | None


@dataclass(frozen=True)
class Parcel:
    """A job, or without a brief the check itself."""

    check: str | None
    brief: Brief | None = None
    folder: str = "."
    """Below the repository's top."""
    setup: str | None = None
    index: str | None = None

    @property
    def access(self) -> Access:
        return self.brief.access if self.brief else "write"


@dataclass(frozen=True)
class Reply:
    machine: str
    job: Job | None = None
    check: CheckResult | None = None
    problem: Problem | None = None
    """Why there is neither; with none, it was cancelled."""
    notices: list[str] = field(default_factory=list)

    @property
    def went_well(self) -> bool:
        return self.job.outcome == "ok" if self.job else bool(self.check and self.check.passed)
