"""A task and its flags, as given, and the flags that cannot go together."""

from dataclasses import dataclass

from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.words import Access

MAX_SUBTASKS = 10
_ALSO_WRITES = ("qa", "deslop")


@dataclass(frozen=True)
class Asked:
    task: str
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
    retry: str = "1"
    max_iterations: int | None = None
    wait_for_quota: bool = False
    lead: str | None = None
    parallel: int = 1
    max_subtasks: int = MAX_SUBTASKS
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
    def is_team(self) -> bool:
        return self.parallel > 1 or bool(self.assign)


def refuse_conflicts(asked: Asked) -> None:
    subtasks = max(asked.parallel, len(asked.assign))
    conflicts = [
        (asked.race and asked.is_team, "--race does not go with --parallel", "drop one of them"),
        (asked.race and asked.mode == "deep", "--race does not go with deep mode", "drop one of them"),
        (asked.race and asked.names_lane, "--race needs several lanes, and --cli names one", "name them with --agents"),
        (
            asked.race and asked.retry == "auto-escalate",
            "a racer cannot leave its lane to escalate",
            "use --retry ralph",
        ),
        (asked.agents and asked.names_lane, "--agents does not go with --cli", "drop one of them"),
        (
            asked.agents and not (asked.race or asked.is_team),
            "--agents names a team's lanes",
            "add --parallel or --race",
        ),
        (
            asked.max_iterations and asked.retry in ("0", "1"),
            f"--max-iterations does not go with --retry {asked.retry}",
            "add --retry ralph or --retry auto-escalate",
        ),
        (
            subtasks > asked.max_subtasks,
            f"{subtasks} subtasks are more than the limit of {asked.max_subtasks}",
            f"ask for fewer, or raise the limit with --max-subtasks {subtasks}",
        ),
        (
            (asked.cli_set or asked.lanes) and not asked.needs_council,
            "--cli-set and --lanes choose several voices, and this asks one",
            "add --deep, or name the one with --cli",
        ),
        (
            asked.council and asked.names_lane and asked.flow not in _ALSO_WRITES,
            "this asks several lanes, and --cli names one",
            "name them with --lanes, or pass --quick",
        ),
        (asked.cli_set == "custom" and not asked.lanes, "--cli-set custom names no lanes", "add --lanes claude,codex"),
        (
            asked.lanes and asked.cli_set not in (None, "custom"),
            f"--lanes does not go with --cli-set {asked.cli_set}",
            "drop one of them",
        ),
    ]
    for applies, message, fix in conflicts:
        if applies:
            raise Misuse(message, fix=fix)
