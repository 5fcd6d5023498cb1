"""The flags that cannot go together."""

from dataclasses import replace

from tfx_plugin.flows.intake.asked import MAX_FLEET_SUBTASKS, MAX_SUBTASKS, Asked
from tfx_plugin.state.errors import Misuse

_ALSO_WRITES = ("qa", "deslop", "refine")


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
