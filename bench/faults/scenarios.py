"""What a user asks for, what they do if it is cut short, and what has to be so in the end."""

import shlex
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Literal

from bench.faults import model, projects
from bench.faults.environment import Environment, Receipt
from bench.faults.projects import SESSION, slop, unsaved_work
from rig.tfx import BROKEN, FIXED

Trait = Literal["worker", "check", "impatient", "session", "fleet", "crowd"]
"""What decides which faults apply. An `impatient` command does not wait for a usage limit to lift."""

Files = Mapping[str, str | None]
"""The text of each, or None if it is not there."""

_WORKER: Set[Trait] = {"worker", "impatient"}
_CHECK: Set[Trait] = {"check"}
_PROVEN = _WORKER | _CHECK


@dataclass(frozen=True)
class Scenario:
    command: str
    writes: Files = field(default_factory=dict)
    """What finished work has changed in the tree. It changes nothing else."""
    prepare: Sequence[Callable[[Environment], None]] = (unsaved_work,)
    traits: Set[Trait] = frozenset(_PROVEN)
    ends: Sequence[str] = ("done",)
    verified: bool = True
    """Whether a run that is done has to be verified."""
    answer_has: str = ""
    branches: Sequence[Files] = ()
    """What finished work has changed on each branch that it made."""
    holds: Callable[[Environment], object] = lambda _: True
    """What else is so once it has finished."""
    is_repeated: bool = False
    """Whether the user runs the command again after a fault, rather than `tfx resume`."""
    already: str | None = None
    """How a repeated command refuses, if the first one had got to the end."""
    then: Callable[[Environment, Receipt], Receipt] | None = None
    """What the user does next. `writes` and the rest describe the end of that."""
    commits: bool = False
    is_costly: bool = False
    """It meets each fault only once."""

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command)


def _answer_the_question(env: Environment, asked: Receipt) -> Receipt:
    return env.tfx("reply", asked["id"], model.ANSWER)


def _merge_and_stop_the_session(env: Environment, _: Receipt) -> Receipt:
    if env.tfx("live", "wait", *SESSION)["status"] != "answered":
        env.tfx(*projects.START_SESSION)
        if env.tfx("live", "wait", *SESSION)["status"] != "answered":
            env.tfx("live", "ask", *SESSION, "fix it now")
    merged = env.tfx("live", "merge", *SESSION, "--check", projects.CHECK)
    env.tfx("live", "stop", *SESSION)
    return merged


def _has_pulls(count: int) -> Callable[[Environment], bool]:
    return lambda env: len(env.github.pulls) == count


def _is_at_stage(*stages: str) -> Callable[[Environment], bool]:
    """With no stage, no transaction is open."""
    return lambda env: tuple(tx["stage"] for tx in env.tfx("tx")["transactions"]) == stages


def _is_merged_once(env: Environment) -> bool:
    has_one_commit = env.home.git("rev-list", "--count", "main") == "2\n"
    return has_one_commit and env.home.git("branch") == "* main\n" and _is_at_stage()(env)


def _is_aborted(env: Environment) -> bool:
    kept = env.branches("aborted/*")
    return [env.committed(name)["calc.py"] for name in kept] == [FIXED] and _is_at_stage()(env)


def _is_committed_alone(env: Environment) -> bool:
    committed = env.home.git("diff", "--name-only", "HEAD^", "HEAD").split()
    staged = env.home.git("diff", "--name-only", "--cached").split()
    return (committed, staged) == (["calc.py", "docs/new/page.md", "docs/old.md"], ["staged.txt"])


def _council(command: str, answer_has: str, *prepare: Callable[[Environment], None]) -> Scenario:
    return Scenario(command, {}, (unsaved_work, *prepare), _WORKER, verified=False, answer_has=answer_has)


_CHECKED, _BOTH = f"--check '{projects.CHECK}'", "--lanes codex,second"
_ON_THE_FLEET = f"--fleet --check '{projects.TESTS}'"
_FIXED = {"calc.py": FIXED}
_WITH_PART = {**_FIXED, "part.txt": model.PART}
_BEFORE_OVERHAUL = {"calc.py": BROKEN, "docs/new/page.md": None, "settings.local": "mine\n", "docs/old.md": "Old.\n"}
_OVERHAULED = (unsaved_work, projects.overhaul)
_APPLIED = (projects.opened, projects.applied)
_NOT_DONE = ("failed", "stuck", "needs_input")

# fmt: off
SCENARIOS = {
    # One worker
    "quick": Scenario(f"auto 'fix it with an overhaul' {_CHECKED}", model.OVERHAUL),
    "ralph": Scenario(f"auto 'fix it in two tries' --retry ralph {_CHECKED}", _FIXED),
    "deep": Scenario(f"auto 'fix it' --mode deep {_CHECKED}", _FIXED),
    "qa": Scenario(f"qa {_CHECKED}", _FIXED),
    "deslop": Scenario(f"deslop {_BOTH} {_CHECKED}", _FIXED, (unsaved_work, slop), answer_has="dead code"),
    # A difficult worker
    "edits a test": Scenario(
        f"auto 'fix it by bending the test' {_CHECKED}", {"test_calc.py": model.BENT_TESTS}, ends=("needs_input",)),
    "skips a test": Scenario(
        f"auto 'fix it by skipping the test' {_CHECKED}", {"test_calc.py": model.SKIPPED_TESTS}, ends=_NOT_DONE),
    "gives up": Scenario(f"auto 'fix it or give up' {_CHECKED}", ends=_NOT_DONE),
    "overclaims": Scenario(f"auto 'fix it wrongly' {_CHECKED}", {"calc.py": model.WRONG}, ends=_NOT_DONE),
    "asks": Scenario(
        f"auto 'fix it, but ask first' {_CHECKED}", _FIXED, ends=("needs_input",), then=_answer_the_question),
    "accept": Scenario("accept", {"test_calc.py": model.BENT_TESTS}, (unsaved_work, projects.bent_test), _CHECK),
    # Undo and delivery
    "undo": Scenario(
        "undo", _BEFORE_OVERHAUL, _OVERHAULED, set(), verified=False, is_repeated=True, already="undone already"),
    "redo": Scenario(
        "redo", model.OVERHAUL, (*_OVERHAULED, projects.undone), set(), verified=False, is_repeated=True,
        already="nothing to redo"),
    "commit": Scenario(
        "commit", {}, _OVERHAULED, set(), verified=False, holds=_is_committed_alone, is_repeated=True,
        already="committed already", commits=True),
    # Worktrees
    "team": Scenario(f"auto 'build it' --parallel 2 {_CHECKED}", _WITH_PART),
    "team in a crowd": Scenario(
        f"auto 'build it' --parallel 2 {_CHECKED}", _WITH_PART, traits={"crowd"}, is_costly=True),
    "race": Scenario(f"auto 'fix it' --race --agents codex,second {_CHECKED}", _FIXED),
    "merge": Scenario(
        f"merge {_CHECKED}", _WITH_PART, (unsaved_work, projects.kept_branches), _CHECK, is_repeated=True,
        already="nothing left to merge"),
    "branch": Scenario(f"auto 'fix it' --branch {_CHECKED}", branches=[_FIXED]),
    "branch merge": Scenario(
        "merge", _WITH_PART, (unsaved_work, projects.finished_branch), _CHECK, is_repeated=True,
        already="nothing left to merge"),
    "queue": Scenario(
        f"queue TODO.md --parallel 2 {_CHECKED}", {}, (unsaved_work, projects.task_list), {"worker", "check"},
        branches=[_FIXED, _WITH_PART], is_repeated=True),
    "queue --pr": Scenario(
        f"queue TODO.md --pr {_CHECKED}", {}, (projects.github, unsaved_work, projects.task_list), {"worker", "check"},
        branches=[_FIXED, _WITH_PART], holds=_has_pulls(2), is_costly=True),
    # Councils
    "review": _council(f"review --deep {_BOTH}", "dead code", slop),
    "consensus": _council(f"analyze 'what is idle?' --deep {_BOTH}", "dead code", slop),
    "debate": _council(f"debate 'which cache?' --options 'Redis|Files' --criteria Cost {_BOTH}", "Redis"),
    "panel": _council("panel 'what next?' --experts 'codex:DBA;second:SRE'", "Add an index."),
    "plan": _council(f"plan 'fix add' --deep {_BOTH}", "Fix add"),
    "research": _council(f"research 'who blocks?' --deep {_BOTH}", "Readers do not block"),
    "refine": Scenario(
        f"refine code calc.py {_BOTH} {_CHECKED}", {}, (unsaved_work, slop), verified=False, answer_has="applied"),
    # Transactions, which refuse uncommitted work
    "tx open": Scenario(
        f"tx open fix-add 'fix add' {_CHECKED}", {}, (projects.openspec,), set(), verified=False,
        holds=_is_at_stage("opened"), is_repeated=True, already="this is tx-fix-add", commits=True, is_costly=True),
    "tx plan": Scenario(
        "tx plan", model.PLAN, (projects.opened,), _WORKER, verified=False, holds=_is_at_stage("planned"),
        commits=True, is_costly=True),
    "tx apply": Scenario(
        "tx apply", model.APPLIED, (projects.opened, projects.planned), holds=_is_at_stage("applied"), commits=True,
        is_costly=True),
    "tx verify": Scenario("tx verify", {}, _APPLIED, holds=_is_at_stage("verified"), is_costly=True),
    "tx close": Scenario(
        "tx close", _FIXED, (*_APPLIED, projects.verified), _CHECK, holds=_is_merged_once, is_repeated=True,
        already="is not the branch of a transaction", commits=True),
    "tx close on GitHub": Scenario(
        "tx close", _FIXED, (projects.github, *_APPLIED, projects.verified), _CHECK,
        holds=lambda env: _is_merged_once(env) and _has_pulls(1)(env), is_repeated=True,
        already="is not the branch of a transaction", commits=True, is_costly=True),
    "tx abort": Scenario(
        "tx abort", {"calc.py": BROKEN}, _APPLIED, set(), verified=False, holds=_is_aborted, is_repeated=True,
        already="is not the branch of a transaction", commits=True),
    # Live sessions
    "live start": Scenario(
        shlex.join(projects.START_SESSION), _FIXED, (unsaved_work, projects.live), {"session"},
        ends=("idle", "busy"), is_repeated=True, then=_merge_and_stop_the_session, is_costly=True),
    "live merge": Scenario(
        f"live merge -s fix {_CHECKED}", _FIXED, (unsaved_work, projects.live, projects.finished_session), _CHECK,
        is_repeated=True, already="nothing to merge"),
    "live mode": Scenario(
        f"auto 'fix it' --mode live --cli codex --rounds 1 {_CHECKED}", _FIXED, (unsaved_work, projects.live),
        {"session", "worker", "check"}, is_costly=True),
    # The fleet
    "fleet": Scenario(
        f"auto 'fix it' {_ON_THE_FLEET}", _FIXED, (unsaved_work, projects.fleet), {"fleet", "worker"}, is_costly=True),
    "fleet team": Scenario(
        f"auto 'build it' --parallel 2 {_ON_THE_FLEET}", _WITH_PART, (unsaved_work, projects.fleet), {"fleet"},
        is_costly=True),
}
# fmt: on
