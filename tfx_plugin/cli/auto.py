"""The commands that work out from a task which flow it needs: auto, route and analyze."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tfx_plugin import flows
from tfx_plugin.cli import options, start
from tfx_plugin.cli.main import SECTIONS
from tfx_plugin.cli.output import Output, command, rows
from tfx_plugin.config.files import read_text
from tfx_plugin.routing import intent
from tfx_plugin.routing.intent import FlowChoice, Hints, choose_flow
from tfx_plugin.state.errors import Misuse

_MODE_FOR_RISK = {"low": "quick", "medium": "quick", "high": "deep"}
_BRANCH_FLAGS = ("on_branch", "branch_name", "isolation", "open_pr")
_TEAM_SIZE = 3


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
    if other := _other_command(arguments.task):
        return _redirection(other) if "dry_run" in arguments.flags else _run_instead(other, arguments)
    mode = _take_mode(arguments.flags)
    if path := arguments.flags.pop("analysis_prompt_file", None):
        arguments.task = f"{arguments.task}\n\n{_analysis_prompt(path, mode)}".strip()
    issue = arguments.flags.pop("issue", None)
    on_branch = not arguments.flags.keys().isdisjoint(_BRANCH_FLAGS)
    # The role and the flow follow from the user's own words, before an issue's are added.
    choice, params = (
        (choose(arguments, mode or "quick"), {}) if on_branch or issue else _read_the_words(arguments, mode)
    )
    if issue:
        arguments.task = f"{_issue_text(issue)}\n\n{arguments.task}".strip()
        choice = replace(choice, is_users_text=False)
    if on_branch:
        return start.launch(_on_a_branch(choice, arguments), arguments, issue=issue)
    output = start.launch(choice, arguments, **params)
    if path and "dry_run" in arguments.flags:  # Skills run this without asking, so it must not print the file.
        summary = f"{', '.join(output.data.voices)}: the question in {path}"
        return replace(output, data=replace(output.data, summary=summary))
    return output


@command()
@options.task()
@options.flags("cli", "role")
def route(**_: Any) -> Output:
    """Say which skill, role and lane fit TASK, and why, without running anything."""
    arguments = start.read_arguments()
    if other := _other_command(arguments.task):
        return _redirection(other)
    choice, params = _read_the_words(arguments, None)
    return start.route_output(start.plan_from(choice, arguments, params, may_ask=False))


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
        needs_one_worker=not flags.keys().isdisjoint({"cli", "check", "retry", "model", "effort", "file", "dollars"}),
    )
    return choose_flow(arguments.task, hints)


def _on_a_branch(choice: FlowChoice, arguments: start.Arguments) -> FlowChoice:
    if choice.flow != "quick":
        message = f"--branch and --pr are for one worker in quick mode, and this is a {choice.flow} run"
        raise Misuse(message, fix="drop them, and deliver the work with `tfx commit` and `tfx pr`")
    for name in ("on_branch", "isolation"):
        arguments.flags.pop(name, None)
    return replace(choice, flow="branch", reason="one worker, on a branch of its own")


def _issue_text(number: int) -> str:
    from tfx_plugin.git.command import find_root
    from tfx_plugin.git.commits import current_branch
    from tfx_plugin.steps.github import github_of

    root = find_root(options.here())
    return github_of(root, current_branch(root)).issue(number).text


def _read_the_words(arguments: start.Arguments, mode: str | None) -> tuple[FlowChoice, dict[str, Any]]:
    """The flow and its params. Words such as "in parallel" add the flags that they stand for."""
    task, flags = arguments.task, arguments.flags
    may_split = "parallel" not in flags
    choice = choose(arguments, mode)
    assert choice.role
    if choice.role.name in intent.REVIEWERS and "role" not in flags and mode != "consensus":
        return _as_review(choice, arguments)
    if flags.get("access", choice.role.access) == "read" or choice.flow not in ("quick", "deep", "team"):
        return choice, {}
    if intent.persistence_word(task):
        flags.setdefault("retry", "ralph")
    if may_split and mode != "quick" and intent.asks_for_a_team(task):
        flags["parallel"] = _TEAM_SIZE
        choice = choose(arguments, mode)
    return choice, {}


def _as_review(choice: FlowChoice, arguments: start.Arguments) -> tuple[FlowChoice, dict[str, Any]]:
    from tfx_plugin.launch.reviews import subject_of

    fits = arguments.flags.keys() <= {*flows.load("review").flags, *options.LAUNCH_FLAGS}
    if not (fits and choice.flow in ("quick", "consensus") and (subject := subject_of(arguments.task, options.here()))):
        return choice, {}
    reason = "the request asks for a review of a change"
    review = replace(choice, flow="review", reason=reason, deep=choice.flow == "consensus", notices=())
    return review, {"paths": subject.paths, "commit": subject.commit, "pr": subject.pr, "focus": arguments.task}


def _other_command(task: str) -> list[str] | None:
    """The command that the user meant, where the words are no task for a worker."""
    if words := intent.run_command(task):
        return words
    if intent.asks_a_session(task):
        return ["live", "ask"]
    word, *rest = task.lower().split(maxsplit=2) or [""]
    takes_a_run = word in SECTIONS["Act on a run"]
    is_command = word == "help" or (word != "review" and any(word in section for section in SECTIONS.values()))
    if is_command and (not rest or (takes_a_run and intent.is_run_id(rest[0]) and (len(rest) == 1 or word == "reply"))):
        return [word, *rest[:1]]
    return None


def _redirection(words: list[str]) -> Output:
    skill, line = "tfx-live" if words[0] == "live" else "tfx", f"tfx {' '.join(words)}"
    return Output({"skill": skill, "command": line}, rows([("skill", f"/{skill}"), ("command", line)]))


def _run_instead(words: list[str], arguments: start.Arguments) -> Output:
    """Only a command on a run that was named exactly is run. Others could push or install, or be a wrong guess."""
    task = arguments.task
    if words == ["live", "ask"]:
        fix = "use /tfx-live or `tfx live ask`; `tfx live list-sessions` shows the sessions"
        raise Misuse("this is for an open session, and `tfx auto` would start a new worker", fix=fix)
    if words != task.lower().split() or not intent.run_command(task):
        fix = f"run `tfx {' '.join(words)}`, or say more about the task"
        raise Misuse(f"'{task.strip()}' is a command, not a task", fix=fix)
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    other = root.command.get_command(root, words[0])
    assert other
    assert other.callback
    with other.make_context(words[0], words[1:], parent=root) as ctx:
        # The other flags come from a skill, such as the --cli of /tfx-codex.
        shared = {name: value for name, value in arguments.flags.items() if name in options.LAUNCH_FLAGS}
        output: Output = ctx.invoke(other.callback, **{name: shared.get(name, own) for name, own in ctx.params.items()})
    return output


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
