"""A task and its flags, as given, and the flags that cannot go together."""

from dataclasses import KW_ONLY, dataclass, replace

from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.words import Access

MAX_SUBTASKS, MAX_FLEET_SUBTASKS = 10, 100
ROUNDS = 4
_ALSO_WRITES = ("qa", "deslop", "refine")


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


def without_idle_flags(asked: Asked) -> Asked:
    """The Node triflux only warns of these, so its users' commands may have them."""
    idle = []
    if asked.mode != "live" and asked.rounds:
        asked, idle = replace(asked, rounds=None), ["--rounds is for live mode"]
    if asked.mode == "live" and asked.parallel > 1:
        asked, idle = replace(asked, parallel=1, agents=""), ["--parallel does not go with live mode"]
    if asked.mode == "live" and asked.retry == "ralph":
        asked = replace(asked, retry="1", max_iterations=None)
        idle.append("--retry ralph does not go with live mode")
    return replace(asked, notices=(*asked.notices, *(f"{reason}, and was ignored" for reason in idle)))


def refuse_conflicts(asked: Asked) -> None:
    """Once its flow is chosen."""
    subtasks = max(asked.parallel, len(asked.assign))
    most = asked.max_subtasks or (MAX_FLEET_SUBTASKS if asked.on_fleet else MAX_SUBTASKS)
    only_advises = asked.council and asked.flow not in _ALSO_WRITES
    conflicts = [
        (asked.race and asked.is_team, "--race does not go with --parallel", "drop one of them"),
        (
            asked.race and asked.mode not in (None, "quick"),
            f"--race does not go with {asked.mode} mode",
            "drop one of them",
        ),
        (
            asked.mode == "live" and (asked.retry == "auto-escalate" or asked.wait_for_quota),
            "--retry auto-escalate and --wait-for-quota do not go with live mode, which is one conversation",
            "drop the flag; --rounds sets its length",
        ),
        (
            asked.mode == "live" and asked.access,
            "--access cannot bind live sessions, which have their CLI's own permissions",
            "drop --access, or take another mode",
        ),
        (asked.mode == "live" and asked.on_fleet, "live sessions run here, not on the fleet", "drop --fleet"),
        (asked.shape and asked.mode != "consensus", "--shape is for consensus mode", "add --mode consensus"),
        (
            (asked.options or asked.criteria) and asked.shape != "debate",
            "--options and --criteria are for a debate",
            "add --mode consensus --shape debate",
        ),
        (asked.experts and asked.shape != "panel", "--experts is for a panel", "add --mode consensus --shape panel"),
        (
            only_advises and asked.is_team,
            "--parallel splits a task, and here each voice gets it whole",
            "drop --parallel",
        ),
        (only_advises and asked.check, "--check proves a change, and this changes nothing", "drop --check"),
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
            subtasks > most,
            f"{subtasks} subtasks are more than the limit of {most}",
            f"ask for fewer, or raise the limit with --max-subtasks {subtasks}",
        ),
        (
            (asked.cli_set or asked.lanes) and not asked.needs_council,
            "--cli-set and --lanes choose several voices, and this asks one",
            "add --deep (for `tfx auto`: --mode consensus, or --mode deep --retry ralph), or name the one with --cli",
        ),
        (
            only_advises and asked.names_lane,
            "this asks several lanes, and --cli names one",
            "name them with --lanes, or ask one in quick mode",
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
