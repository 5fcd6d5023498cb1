"""The arguments and flags that several commands share. A flow names its flags by their keys in FLAGS."""

import math
import sys
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from tfx_plugin.config.files import MAX_BYTES, decode_text
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access, CheckAccess

F = TypeVar("F", bound=Callable[..., Any])

_SWARM = 3

LAUNCH_FLAGS = ("detached", "timeout", "dry_run")


def read_task(words: Sequence[str]) -> str:
    """The words of the command line, or standard input for `-`."""
    return decode_text(sys.stdin.buffer.read(MAX_BYTES + 1), "the task") if list(words) == ["-"] else " ".join(words)


def here() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise Misuse("the current folder has been deleted", fix="change to one that exists") from None


def complete_run(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from tfx_plugin.runs.store import Store

    with Store() as store:
        return [run.id for run in store.latest(None, 50) if run.id.startswith(start)]


def complete_role(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from tfx_plugin.routing.roles import role_table

    return [name for name in role_table().roles if name.startswith(start)]


def complete_lane(_ctx: click.Context, _param: click.Parameter, start: str) -> list[str]:
    from tfx_plugin.config import settings

    return [name for name in ("auto", *settings.load(Path.cwd()).lanes) if name.startswith(start)]


class _WorkerCount(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(_SWARM if value == "swarm" else value, param, ctx)


def _split_at(separator: str) -> Callable[[click.Context, click.Parameter, str | None], list[str] | None]:
    def split(_ctx: click.Context, _param: click.Parameter, text: str | None) -> list[str] | None:
        if text is None:
            return None
        if not (names := [name.strip() for name in text.split(separator) if name.strip()]):
            raise click.BadParameter("the list is empty")
        return names

    return split


def _lane_or_none(_ctx: click.Context, _param: click.Parameter, lane: str | None) -> str | None:
    return None if lane is None or lane.lower() == "auto" else lane


def _a_number(_ctx: click.Context, _param: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not an amount")
    return value


def _one_of(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


# In the order of --help. None has a default of its own, since a flag that was not given is not passed on.
FLAGS: dict[str, Callable[[Any], Any]] = {
    "base": click.option("--base", metavar="REF", help="Review everything that changed since this branch left REF."),
    "commit": click.option("--commit", metavar="REF", help="Review this one commit, or a range such as main..feat."),
    "pr": click.option(
        "--pr", metavar="NUMBER|URL", help="Review this GitHub pull request. Your checkout is not touched."
    ),
    "comment": click.option("--comment", is_flag=True, help="Post new findings on the pull request, as one review."),
    "focus": click.option("--focus", metavar="TEXT", help="What to look at most closely."),
    "prove": click.option(
        "--prove", is_flag=True, help="Have a failing test written for up to 5 findings of medium severity or worse."
    ),
    "fix": click.option("--fix", is_flag=True, help="Then have a worker fix the findings that block approval."),
    "deep": click.option("--deep/--quick", default=None, help="Ask three vendors, or one.  [default: one]"),
    "auto": click.option(
        "--auto", is_flag=True, help="Split the question into smaller ones, and follow up on what is left unanswered."
    ),
    "depth": click.option(
        "--depth", type=_one_of("quick", "standard", "deep"),
        help="How widely each lane searches.  [default: standard, or quick with --quick]",
    ),
    "output": click.option("--output", type=click.Path(), metavar="FILE", help="Also save the report as a new file."),
    "budget": click.option(
        "--budget", type=click.IntRange(1, 10_000), metavar="JOBS",
        help="The most jobs that the run may start.  [default: 60]",
    ),
    "max_plans": click.option(
        "--max-plans", type=click.IntRange(1, 100), metavar="N", help="How many of the best plans to try.  [default: 5]"
    ),
    "assign": click.option(
        "--assign", multiple=True, metavar="CLI:PROMPT[:ROLE]",
        help="One worker's task; repeat it for each worker. No planner runs, and TASK, if given, is context for all.",
    ),
    "cli": click.option(
        "--cli", metavar="LANE", shell_complete=complete_lane, callback=_lane_or_none,
        help="Use only this lane: codex, claude, gemini, antigravity or one that you defined.  [default: auto]",
    ),
    "model": click.option(
        "--model", metavar="MODEL",
        help="The worker's model, as its CLI names it; no other takes its place. Without --cli, the name decides the "
        "lane.",
    ),
    "effort": click.option(
        "--effort", type=_one_of("low", "medium", "high", "xhigh", "max"),
        help="How hard the worker's model thinks. By default its role decides.",
    ),
    "role": click.option(
        "--role", metavar="ROLE", shell_complete=complete_role,
        help="The worker's role, which sets its model and access: executor, debugger, code-reviewer and so on. "
        "By default it follows from the task.",
    ),
    "check": click.option(
        "--check", metavar="COMMAND",
        help="The command that proves the work. It runs in a sandbox, before the work and after it. By default "
        "triflux looks for the project's test command.",
    ),
    "no_check": click.option("--no-check", is_flag=True, help="Do not look for a check. The run is then unverified."),
    "no_baseline": click.option("--no-baseline", is_flag=True, help="Do not run the check before the work."),
    "check_access": click.option(
        "--check-access", type=_one_of(*typing.get_args(CheckAccess)),
        help="What the check may do: write in the tree, also use the network, or anything.  [default: as --access]",
    ),
    "access": click.option(
        "--access", type=_one_of(*typing.get_args(Access)),
        help="What the worker may do. By default its role decides: read, or write inside the CLI's sandbox.",
    ),
    "add_dir": click.option(
        "--add-dir", multiple=True, metavar="DIR",
        help="Also let the worker change files in DIR; repeat it for each folder. By default it writes only in the "
        "current one.",
    ),
    "skill": click.option("--skill", metavar="NAME", help="Put this skill's SKILL.md before the worker's prompt."),
    "context": click.option("--context", metavar="TEXT", help="What the worker should know besides the task."),
    "file": click.option(
        "--file", multiple=True, metavar="FILE",
        help="Give the worker a text file or an image with the task; repeat it for each file.",
    ),
    "dollars": click.option(
        "--budget", "dollars", type=click.FloatRange(min=0, min_open=True), metavar="DOLLARS", callback=_a_number,
        help="Start no job once the run has cost this much at list price.  [default: no cap]",
    ),
    "index": click.option("--index", is_flag=True, help="Add the repository's map, from `tfx index`, to the context."),
    "wait_for_quota": click.option(
        "--wait-for-quota", is_flag=True, help="If every lane is at its usage limit, wait until one resets."
    ),
    "rounds": click.option(
        "--rounds", type=click.IntRange(1, 100), metavar="N",
        help="In live mode, how many turns each side takes.  [default: 4]",
    ),
    "retry": click.option(
        "--retry", type=_one_of("0", "1", "ralph", "auto-escalate", "ladder"),
        help="What to do when the check fails. 0 stops. 1 sends the failure back to the worker, for three attempts in "
        "all. ralph keeps going until the check passes or the worker is stuck. auto-escalate then moves on to a "
        "stronger model. ladder tries the cheapest model first and moves up, each from a clean start.  [default: 1]",
    ),
    "max_iterations": click.option(
        "--max-iterations", type=click.IntRange(0, 10**9), metavar="N",
        help="The most attempts, or 0 for no limit.  [default: 10 for ralph; for each model, 3 with auto-escalate and "
        "1 with ladder]",
    ),
    "parallel": click.option(
        "--parallel", type=_WorkerCount(min=1), metavar="N",
        help="Split the task among up to N workers, each in a worktree of its own.",
    ),
    "agents": click.option(
        "--agents", metavar="LANE,LANE", callback=_split_at(","),
        help="The lanes that a team's workers take in turn, or the lanes that race.",
    ),
    "lead": click.option(
        "--lead", metavar="LANE", shell_complete=complete_lane,
        help="The lane that plans, splits the task or writes the summary.",
    ),
    "max_subtasks": click.option(
        "--max-subtasks", type=click.IntRange(1, 100), metavar="N",
        help="The most workers that a team may have.  [default: 10, or 100 on the fleet]",
    ),
    "on_branch": click.option(
        "--branch", "on_branch", is_flag=True,
        help="Work in a worktree of its own, from HEAD, and end in a commit on a new branch. Your tree is not touched.",
    ),
    "branch_name": click.option("--branch-name", metavar="NAME", help="As --branch, with this name for the branch."),
    "isolation": click.option("--isolation", type=_one_of("worktree"), help="The same as --branch."),
    "issue": click.option(
        "--issue", type=click.IntRange(min=1), metavar="N", help="Take this GitHub issue as the task. TASK adds to it."
    ),
    "open_pr": click.option(
        "--pr", "open_pr", is_flag=True, help="Push the finished work's branch, and open a draft pull request."
    ),
    "fleet": click.option("--fleet", is_flag=True, help="Run the jobs and checks on the machines of `tfx fleet`."),
    "fleet_remote": click.option(
        "--fleet-remote", metavar="URL",
        help="The git remote that carries your code to the fleet, including uncommitted work.",
    ),
    "cli_set": click.option(
        "--cli-set", type=_one_of("triad", "no-antigravity", "no-gemini", "custom"), metavar="SET",
        help="Which lanes to ask. triad is Codex, Claude and Gemini, or Antigravity instead of Gemini if it is "
        "enabled. no-antigravity and no-gemini are Codex and Claude. custom takes --lanes.  [default: triad]",
    ),
    "lanes": click.option("--lanes", metavar="LANE,LANE", callback=_split_at(","), help="The lanes to ask, by name."),
    "options": click.option(
        "--options", metavar='"A|B"', callback=_split_at("|"),
        help="What a debate chooses from. By default the lead proposes them.",
    ),
    "criteria": click.option(
        "--criteria", metavar='"X|Y"', callback=_split_at("|"),
        help="What a debate scores the options on. By default the lead proposes them.",
    ),
    "experts": click.option(
        "--experts", metavar='"LANE:A|B;LANE:C"',
        help="A panel's experts, and the lane that plays each. By default the lead picks them.",
    ),
    "no_native_bridge_ui": click.option(
        "--no-native-bridge-ui", is_flag=True, help="Do not list a team's workers in `claude agents`."
    ),
    "detached": click.option("--async", "detached", is_flag=True, help="Start the run, print its id and return."),
    "timeout": click.option(
        "--timeout", type=click.FloatRange(min=0), metavar="SECONDS",
        help="Stop waiting after this long and exit 75; the run goes on.  [default: 540 in Claude Code, else none]",
    ),
    "dry_run": click.option("--dry-run", is_flag=True, help="Say what would run, and why, without running it."),
}  # fmt: skip


def flags(*names: str) -> Callable[[F], F]:
    order = list(FLAGS)
    return together(*(FLAGS[name] for name in sorted(set(names), key=order.index)))


def task(metavar: str = "TASK") -> Callable[[F], F]:
    typed_help = (
        "For skills: read the words as the text of a slash command, flags included. "
        "Without words, use what the user typed."
    )
    return together(
        click.argument("words", metavar=metavar, nargs=-1), click.option("--typed", is_flag=True, help=typed_help)
    )


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


run_id = click.argument("run_id", metavar="[ID]", required=False, shell_complete=complete_run)
