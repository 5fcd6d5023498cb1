"""The commands that work out from a task which flow it needs: auto, route and analyze."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from tfx_plugin import flows
from tfx_plugin.cli import options, start
from tfx_plugin.cli.output import Output, command
from tfx_plugin.config.files import read_text
from tfx_plugin.routing.intent import FlowChoice, Hints, choose_flow
from tfx_plugin.state.errors import Misuse

_MODE_FOR_RISK = {"low": "quick", "medium": "quick", "high": "deep"}
_BRANCH_FLAGS = ("on_branch", "branch_name", "isolation", "open_pr")


@command()
@options.task()
@click.option(
    "--mode", type=click.Choice(["quick", "deep", "consensus", "live"], case_sensitive=False),
    help="quick runs one worker, then the check. deep writes requirements and a plan first, and has another vendor "
    "review the plan and the result; if the task only reads, it goes to three vendors. consensus asks three vendors "
    "and changes nothing. live has open sessions of Claude Code and Codex take turns."
    '  [default: deep if the task says "thoroughly", else quick]',
)  # fmt: skip
@click.option("-t", "--thorough", is_flag=True, help="The same as --mode deep.")
@click.option("--risk-tier", type=click.Choice(["auto", *_MODE_FOR_RISK]), hidden=True)
@click.option("--race", is_flag=True, help="Give the task to several lanes at once. The best proven work lands.")
@click.option(
    "--shape", type=click.Choice(["consensus", "debate", "panel"], case_sensitive=False),
    help="In consensus mode, whether to count findings, score options or simulate experts.  [default: consensus]",
)  # fmt: skip
@click.option(
    "--analysis-prompt-file", type=click.Path(path_type=Path), metavar="PATH",
    help="In consensus mode, a file with the question, or with more about it if TASK is given.",
)  # fmt: skip
@options.flags(
    *flows.WORKER_FLAGS, *flows.RETRY_FLAGS, *flows.TEAM_FLAGS, *flows.FLEET_FLAGS, *flows.COUNCIL_FLAGS,
    "check", "no_check", "no_baseline", "check_access", "rounds",
    "options", "criteria", "experts", "no_native_bridge_ui", *_BRANCH_FLAGS, "issue",
    *options.LAUNCH_FLAGS,
)  # fmt: skip
def auto(**_: Any) -> Output:
    """Hand TASK to a worker, check its work, and print a receipt.

    If TASK is `-`, it is read from standard input.

    \b
    tfx auto "fix the failing test" --check "pytest -q"
    tfx auto "why is login slow?" --cli claude
    tfx auto "port the parser" --mode deep --check "make test"
    tfx auto "speed up the import" --race --check "pytest -q"
    """
    arguments = start.read_arguments()
    mode = _take_mode(arguments.flags)
    if path := arguments.flags.pop("analysis_prompt_file", None):
        arguments.task = f"{arguments.task}\n\n{_analysis_prompt(path, mode)}".strip()
    issue = arguments.flags.pop("issue", None)
    on_branch = not arguments.flags.keys().isdisjoint(_BRANCH_FLAGS)
    # The role and the flow follow from the user's own words, before an issue's are added.
    choice = choose(arguments, mode or ("quick" if on_branch else None))
    if issue:
        arguments.task = f"{_issue_text(issue)}\n\n{arguments.task}".strip()
    if not on_branch:
        return start.launch(choice, arguments)
    if choice.flow != "quick":
        message = f"--branch and --pr are for one worker in quick mode, and this is a {choice.flow} run"
        raise Misuse(message, fix="drop them, and deliver the work with `tfx commit` and `tfx pr`")
    for name in ("on_branch", "isolation"):
        arguments.flags.pop(name, None)
    choice = dataclasses.replace(choice, flow="branch", reason="one worker, on a branch of its own")
    return start.launch(choice, arguments, issue=issue)


@command()
@options.task()
@options.flags("cli", "role")
def route(**_: Any) -> Output:
    """Say which skill, role and lane fit TASK, and why, without running anything."""
    arguments = start.read_arguments()
    return start.route_output(start.plan_from(choose(arguments), arguments, {}, may_ask=False))


@command()
@options.task("QUESTION")
@options.flags("deep", "cli", "context", "lead", *flows.COUNCIL_FLAGS, *options.LAUNCH_FLAGS)
def analyze(**_: Any) -> Output:
    """Answer QUESTION from the code. With --deep, three vendors answer separately and their findings are counted."""
    arguments = start.read_arguments()
    flags = arguments.flags
    if flags.pop("deep", False):
        return start.launch(FlowChoice("consensus", "--deep asks several lanes, which --lanes can name"), arguments)
    if "lead" in flags and "cli" not in flags:
        flags["cli"] = flags.pop("lead")
    flags["role"] = "analyst"
    return start.launch(FlowChoice("quick", "without --deep, one lane is asked"), arguments)


def choose(arguments: start.Arguments, mode: str | None = None) -> FlowChoice:
    """Takes out the flags that only choose the flow."""
    flags = arguments.flags
    if flags.get("parallel") == 1:
        del flags["parallel"]
    hints = Hints(
        role=flags.get("role"),
        access=flags.get("access"),
        mode=mode,
        shape=flags.pop("shape", None),
        race=flags.pop("race", False),
        is_team="parallel" in flags,
        has_assignments="assign" in flags,
        has_check="check" in flags,
        needs_one_worker=not flags.keys().isdisjoint({"cli", "check", "retry"}),
    )
    return choose_flow(arguments.task, hints)


def _issue_text(number: int) -> str:
    from tfx_plugin.git.command import find_root
    from tfx_plugin.git.commits import current_branch
    from tfx_plugin.steps.github import github_of

    root = find_root(options.here())
    return github_of(root, current_branch(root)).issue(number).text


def _take_mode(flags: dict[str, Any]) -> str | None:
    wanted = {
        "--mode": flags.pop("mode", None),
        "--thorough": flags.pop("thorough", False) and "deep",
        "--risk-tier": _MODE_FOR_RISK.get(flags.pop("risk_tier", "auto")),
    }
    given = {flag: mode for flag, mode in wanted.items() if mode}
    if len(set(given.values())) > 1:
        raise Misuse(f"{' and '.join(given)} ask for different modes", fix="drop one of them")
    return next(iter(given.values()), None)


def _analysis_prompt(path: Path, mode: str | None) -> str:
    if mode != "consensus":
        raise Misuse("--analysis-prompt-file is for consensus mode", fix="add --mode consensus")
    if not (text := (read_text(path) or "").strip()):
        raise Misuse(f"{path} is missing or empty", fix="name a file that has the question in it")
    return text.replace("\r\n", "\n")
