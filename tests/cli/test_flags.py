"""Every flag of every command acts, or is refused."""

import ast
import inspect
import shlex
import textwrap
from unittest import mock

import click
import pytest

from rig.tfx import CALCULATOR, FIXED
from tfx_plugin.cli import start
from tfx_plugin.cli.main import tfx
from tfx_plugin.cli.multi import VERBS
from tfx_plugin.cli.output import Output
from tfx_plugin.flows.review import subject
from tfx_plugin.git.changes import find_span
from tfx_plugin.launch import start as launch
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.teams import watcher

# Ways to start a run. A flag must change what each of them starts, or be refused there, and must work in at least one.
STARTS = {
    "auto": [
        "'fix add'", "'why is it slow?'", "'fix add' --mode deep", "'fix add' --mode deep --retry ralph",
        "'fix add' --parallel 2", "'fix add' --race --check true", "'fix add' --mode live", "why? --mode consensus",
        "why? --mode consensus --shape debate", "why? --mode consensus --shape panel", "'plan it' --mode deep",
        "'fix add' --issue 1 --pr",
    ],
    "multi": ["'fix add'", "'fix add' --retry ralph", "--assign 'auto:fix add'"],
    "qa": ["--check true", "--deep --check true --retry ralph", ""],
    "deslop": ["--check true"],
    "refine": ["code --check true"],
    "review": ["", "--deep", "--pr 1 --comment", "--prove", "--fix"],
    "analyze": ["why?", "why? --deep"],
    "plan": ["it", "it --deep"],
    "research": ["why?", "why? --deep --auto"],
    "debate": ["which?"],
    "panel": ["how?"],
    "route": ["'fix add'"],
}  # fmt: skip
# For each flag that takes one, a value that is not its default.
VALUES = {
    "--add-dir": "sub",
    "--branch-name": "mine", "--isolation": "worktree", "--issue": "1",
    "--effort": "low", "--file": "calc.py", "--model": "opus",
    "--access": "network", "--agents": "claude,codex", "--analysis-prompt-file": "calc.py", "--assign": "claude:fix it",
    "--base": "HEAD~", "--budget": "99", "--check": "false",
    "--check-access": "full", "--cli": "claude", "--cli-set": "no-gemini",
    "--commit": "HEAD", "--context": "in cents", "--criteria": "Cost", "--cwd": "sub", "--depth": "deep",
    "--experts": "codex:DBA;claude:SRE", "--fleet-remote": "git@example.test:r.git", "--focus": "locks",
    "--lanes": "claude,codex", "--layout": "1xN", "--lead": "claude", "--max-iterations": "7", "--max-plans": "2",
    "--max-subtasks": "7", "--mode": "deep", "--options": "A|B", "--output": "report.md", "--parallel": "4",
    "--pr": "1",
    "--retry": "auto-escalate", "--risk-tier": "high", "--role": "debugger", "--rounds": "2", "--shape": "debate",
    "--skill": "careful", "--teammate-mode": "headless", "--timeout": "5",
}  # fmt: skip
# These change how a task is read or a result is printed, which other tests check.
ELSEWHERE = {"--json", "--typed", "--format", "--fail-on"}


def commands(group=tfx, path=()):
    ctx = click.Context(group)
    for name in group.list_commands(ctx):
        command = group.get_command(ctx, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        elif name != "route-sh":  # It has positions instead of flags: see test_route_sh.py.
            yield (*path, name), command


COMMANDS = dict(commands()) | {("multi", name): verb for name, verb in VERBS.items()}


@pytest.fixture
def started(home, monkeypatch, capsys):
    """Runs a command line in this process up to where a run would start. Returns what it would start, or the error."""
    home.commit(CALCULATOR | {"sub/notes.txt": "", ".claude/skills/careful/SKILL.md": "Take care."})
    home.commit({"calc.py": FIXED, "Makefile": "test:\n\ttrue\n"})
    home.write(home.repo / "calc.py", FIXED + "x = 1\n")
    calls = mock.Mock(**{"run.return_value": "abc234", "follow.return_value": Output({}, "")})
    monkeypatch.setattr(launch, "start_run", lambda request, *_: calls.run(request))
    monkeypatch.setattr(launch, "available_lanes_for", lambda _, settings: AvailableLanes(settings))
    monkeypatch.setattr(launch, "_fleet_remote", lambda options, *_: options.fleet_remote or "the usual")
    monkeypatch.setattr(AvailableLanes, "_cached_billing", lambda *_: "api")  # Asking would start a CLI each time.
    pull = subject.Pull(1, "pull/1", "origin", ""), find_span(home.repo, [], commit="HEAD")
    fetch_pull = subject._fetch_pull
    monkeypatch.setattr(subject, "_fetch_pull", lambda *args: pull if args[1] == "1" else fetch_pull(*args))
    monkeypatch.setattr(watcher, "start", calls.watch)
    monkeypatch.setattr(start, "started", calls.follow)

    def run(*words):
        monkeypatch.chdir(home.repo)
        calls.reset_mock()
        exit_code = tfx.main(list(words), standalone_mode=False)
        printed = capsys.readouterr()
        assert exit_code in (0, 2) and not (exit_code and calls.mock_calls), printed.err
        return printed.err if exit_code else (list(calls.mock_calls), printed.out)

    return run


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.slow] * (" ".join(path) in STARTS)) for path in COMMANDS],
    ids=" ".join,
)
def test_every_flag_acts_or_is_refused(path, request):
    command = COMMANDS[path]
    with pytest.raises(click.NoSuchOption):
        command.make_context(command.name, ["--no-such-flag"])
    flags = [param for param in command.params if isinstance(param, click.Option) and param.opts[-1] not in ELSEWHERE]
    if " ".join(path) in STARTS:
        change_what_starts(path[0], flags, request.getfixturevalue("started"))
    else:
        are_read(command, flags)


def change_what_starts(name, flags, started):
    worked = set()
    for line in STARTS[name]:
        words = [name, *shlex.split(line)]
        plain = started(*words)
        for flag in flags:
            spelling = next(word for word in flag.opts if word.startswith("--"))
            # --thorough and --risk-tier are other spellings of a mode.
            if spelling in words or (spelling in ("--thorough", "--risk-tier") and "deep" in words):
                worked.add(flag.name)
                continue
            result = started(*words, spelling, *([] if flag.is_flag else [VALUES[spelling]]))
            if not isinstance(result, str):
                assert result != plain, f"`tfx {name} {line}` ignores {spelling}"
                worked.add(flag.name)
    assert worked == {flag.name for flag in flags}


def are_read(command, flags):
    function = ast.parse(textwrap.dedent(inspect.getsource(command.callback))).body[0]
    read = {node.id for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    passes_the_rest_on = function.args.kwarg is not None and function.args.kwarg.arg in read
    named = {argument.arg for argument in function.args.args + function.args.kwonlyargs}
    for flag in flags:
        assert flag.expose_value and (flag.name in read if flag.name in named else passes_the_rest_on), flag.opts


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("auto 'fix add' --lead claude", "--lead has no effect on a quick run"),
        ("auto 'fix add' --max-subtasks 3", "--max-subtasks has no effect"),
        ("auto 'fix add' --mode deep --max-subtasks 3", "for a team"),
        ("auto 'fix add' --rounds 2", "use it with --mode live"),
        ("auto 'fix add' --mode live --parallel 2", "--parallel has no effect"),
        ("auto 'fix add' --risk-tier high --mode quick", "different modes"),
        ("auto 'fix add' --no-native-bridge-ui", "without a team"),
        ("auto 'fix add' --async --timeout 5", "does not wait"),
        ("auto why? --mode consensus --retry auto-escalate", "--retry has no effect"),
        ("auto why? --mode consensus --role executor", "only reads"),
        ("auto why? --mode consensus --cli codex", "--cli has no effect"),
        ("auto why? --mode consensus --check true", "--check has no effect"),
        ("auto why? --mode consensus --options 'A|B'", "--shape debate"),
        ("auto why? --mode consensus --shape debate --options 'A|a'", "not 1"),
        ("auto why? --mode consensus --shape debate --experts codex:A", "--shape panel"),
        ("panel why? --experts 'DBA|SRE'", "one lane"),
        ("panel why? --experts gemini:DBA --cli-set no-antigravity", "its own lanes"),
        ("multi 'fix add' --teammate-mode headless --layout 1xN", "opens no panes"),
        ("multi --assign 'codex:find slop:slop-detector'", "no role 'slop-detector'"),
        ("auto why? --add-dir sub", "only reads"),
        ("auto 'fix add' --add-dir sub --fleet", "of this machine"),
        ("auto 'fix add' --add-dir sub --access full", "anywhere"),
        ("auto 'fix add' --add-dir calc.py", "not a folder"),
        ("auto 'fix add' --add-dir .git/hooks", "settings of git"),
        ("auto 'fix add' --add-dir ~", "settings of git"),
        ("review --check true", "add --prove or --fix"),
        ("review --pr 1 --fix", "`tfx findings fix`"),
        ("findings fix abc", "there is no finding 'abc'"),
        ("review --comment", "without a pull request"),
        ("review --pr 1 --base main", "--base does not go with --pr"),
        ("review --pr 1 --commit HEAD", "--pr does not go with --commit"),
        ("review --pr twelve", "not a pull request"),
        ("review main..faet", "faet is not a commit"),
        ("review --commit main..faet", "faet is not a commit"),
        ("review main", "nothing to review in branch main"),
        ("status abc234 --all", "for the list"),
    ],
)
def test_a_flag_that_cannot_act_is_refused_with_the_reason(started, line, cause):
    assert cause in started(*shlex.split(line))


@pytest.mark.parametrize(
    ("line", "flow"),
    [
        ("'plan it thoroughly'", "plan"),
        ("'research it' --mode deep", "research"),
        ("'explain it in depth' --lanes codex", "consensus"),
        ("'explain it in depth' --cli codex", "quick"),
        ("'fix it' --mode consensus", "consensus"),
        ("'fix it thoroughly' --retry ralph --cli-set triad", "deep"),
        ("'fix it' --risk-tier high", "deep"),
        ("'fix it' --mode quick --parallel swarm", "team"),
        ("'fix it' --parallel 1 --cli auto", "quick"),
    ],
)
def test_words_and_flags_choose_the_flow(started, line, flow):
    calls, _ = started("auto", *shlex.split(line))
    assert calls[0].args[0].flow == flow
