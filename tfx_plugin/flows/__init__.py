"""What a user can ask for. Each flow declares what it needs in a `Flow`, and imports no other flow."""

import importlib
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, cast

from tfx_plugin.runs.context import Draft, RunContext

# Each flow's name, and the module here that has its `FLOW`. Runs store the name, so it never changes.
FLOWS = {
    "quick": "quick",
    "branch": "branch",
    "queue": "queue",
    "deep": "deep",
    "qa": "qa",
    "deslop": "deslop",
    "team": "team",
    "race": "race",
    "merge": "merge",
    "review": "review",
    "fix": "fix",
    "consensus": "consensus",
    "debate": "debate",
    "panel": "panel",
    "plan": "plan",
    "research": "research",
    "refine": "refine",
    "tx.plan": "tx.plan",
    "tx.apply": "tx.apply",
    "tx.verify": "tx.verify",
    "tx.close": "tx.close",
    "live": "live",
    "live_merge": "live_merge",
    "loop_review": "loop_review",
}
DEFAULT = "quick"
"""The flow for one worker and the check, which is also how a reply runs."""

# Groups of flags, for `Flow.accepts`. Each flag is defined in `cli/options.py`, under the same name.
PROMPT_FLAGS = frozenset({"skill", "context", "index"})
JOB_FLAGS = PROMPT_FLAGS | {"wait_for_quota"}
WORKER_FLAGS = JOB_FLAGS | {"cli", "role", "access", "add_dir", "model", "effort", "file", "dollars"}
RETRY_FLAGS = frozenset({"retry", "max_iterations"})
FLEET_FLAGS = frozenset({"fleet", "fleet_remote"})
COUNCIL_FLAGS = frozenset({"lanes", "cli_set"})
TEAM_FLAGS = frozenset({"parallel", "agents", "lead", "max_subtasks"})
_CHECK_FLAGS = {"none": (), "required": ("check", "check_access"), "optional": ("check", "check_access", "no_check")}

P = TypeVar("P")


@dataclass(frozen=True)
class NoParams:
    """For a flow that needs nothing but the request."""


@dataclass(frozen=True, kw_only=True)
class Flow(Generic[P]):
    run: Callable[[RunContext, P], None]
    """Does the work, in the supervisor. A resumed run calls it again."""
    params: type[P]
    """A dataclass of what only this flow needs. A flag fills the field of its name. Runs store the fields."""
    access: Literal["read", "write", "role"]
    """Whether it only reads, has to write, or does what its role allows."""
    check: Literal["none", "optional", "required"]
    worktrees: bool = False
    accepts: Set[str] = frozenset()
    """The flags that act on it, apart from those that `check` brings. Any other is refused."""
    role: str | None = None
    """The role, unless the user names one."""
    prepare: Callable[[Draft, P], P] | None = None
    """Completes the params before the run is recorded, and refuses what cannot work."""
    help: str = ""
    """With this, the flow gets a command of its name, which takes its flags."""
    argument: str = "TASK"
    """What that command's help calls its words."""
    skill: str | None = None
    """The slash command that `tfx route` suggests for it. By default the role decides."""
    resumable: bool = True
    replies_as: str = DEFAULT
    """The flow of a reply to one of its writers."""
    takes_ladder: bool = False
    """One worker does the whole task, so `--retry ladder` may take back all that the run has changed."""

    @property
    def flags(self) -> frozenset[str]:
        return frozenset({*self.accepts, *_CHECK_FLAGS[self.check]})


def load(name: str) -> Flow[Any]:
    """Flows are imported on demand, so that a run pays only for its own."""
    return cast(Flow[Any], importlib.import_module(f"{__name__}.{FLOWS[name]}").FLOW)
