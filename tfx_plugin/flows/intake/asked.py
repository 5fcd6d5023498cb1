"""A task and its flags, as given."""

from dataclasses import KW_ONLY, dataclass

from tfx_plugin.state.literals import Access

MAX_SUBTASKS, MAX_FLEET_SUBTASKS = 10, 100
ROUNDS = 4


@dataclass(frozen=True)
class Asked:
    task: str
    _: KW_ONLY
    flow: str | None = None
    """Set by a command that has a flow of its own."""
    particulars: object = None
    """A record that only that flow reads."""
    council: bool = False
    cli_set: str | None = None
    lanes: str = ""
    cli: str = "auto"
    role: str | None = None
    check: str | None = None
    access: Access | None = None
    mode: str | None = None
    rounds: int | None = None
    shape: str | None = None
    options: str = ""
    criteria: str = ""
    experts: str = ""
    retry: str = "1"
    max_iterations: int | None = None
    wait_for_quota: bool = False
    lead: str | None = None
    parallel: int = 1
    max_subtasks: int | None = None
    fleet: bool = False
    fleet_remote: str | None = None
    race: bool = False
    agents: str = ""
    assign: tuple[str, ...] = ()
    skill: str | None = None
    context: str = ""
    notices: tuple[str, ...] = ()

    @property
    def names_lane(self) -> bool:
        return self.cli.lower() != "auto"

    @property
    def needs_council(self) -> bool:
        return self.council or (self.mode == "deep" and self.retry == "ralph")

    @property
    def needs_worktrees(self) -> bool:
        return self.race or self.is_team or self.flow in ("deslop", "refine")

    @property
    def on_fleet(self) -> bool:
        return self.fleet or self.fleet_remote is not None

    @property
    def is_staged(self) -> bool:
        return self.shape in ("debate", "panel")

    @property
    def is_team(self) -> bool:
        return self.parallel > 1 or bool(self.assign)
