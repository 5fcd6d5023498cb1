"""Each flow is started by the release, killed midway, and resumed by this code. The live flows are in test_live.py."""

import json
import os
import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from rig import claude_account
from rig.github import GitHub
from rig.home import until
from rig.released import CHANGE, SPEC, losses
from rig.replies import Hang, Shell, Write
from rig.reviews import SHOP, division, finding, injection, review
from rig.tfx import BROKEN, CHECK, FIXED, approval, rejection, split_into

CONTEXT, SKILL = "The sums are in cents.", "Write the test first."
TWO = "--lanes codex,claude"
MEND = Shell("sed -i 's/a - b/a + b/' calc.py")
SLOPPY = f"def unused():\n    return None\n\n\n# Subtracts.\n{FIXED}"
DEAD = finding("unused() is dead code", "Nothing calls it.", file="calc.py", line=1, quote="def unused():")
COMMENT = finding("The comment on add misleads", severity="low", file="calc.py", line=5, quote="# Subtracts.")
IMPORT = finding("The assertion runs at import", severity="low", file="test_calc.py", line=3, quote="assert add(2, 3)")
STRINGS = finding("add() joins strings", "Given two digits, it gives 12.", file="calc.py", line=2, quote="a + b")
OPEN, TICKED = "- [ ] 1.1 Mend add\n", "- [x] 1.1 Mend add\n"


def counting(check=CHECK, *, hangs_at=0):
    """The check, which also adds a line to ~/checks, and never ends the time that this makes `hangs_at` lines."""
    return f"echo >> ~/checks; test $(wc -l < ~/checks) -ne {hangs_at} || sleep 600; {check}"


def checks_run(home):
    return len((home.path / "checks").read_text()) if (home.path / "checks").exists() else 0


@dataclass(frozen=True)
class Case:
    flow: str
    command: str
    before: dict
    """Each lane's replies to the release, which is killed once it has asked for them all."""
    finished: int
    """How many jobs have finished by then."""
    after: dict
    """Each lane's replies to this code, which must ask for these and no more."""
    jobs: list
    """The lane and role of each job that this code starts."""
    told: tuple = (CONTEXT,)
    """What this code must tell a model."""
    receipt: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    """Files that must be there at the end, each with a text that it holds."""
    check: str | None = None
    checks: tuple = (0, 0)
    """How often the check has started by the kill, and by the end; baselines and runs with the user's tests aside."""
    folder: str = "."
    prepare: Callable = lambda old, home: None
    meanwhile: Callable = lambda home: None
    """What the user does between the kill and the resume."""


def having(files):
    return lambda old, home: home.commit(files)


def scores(argument, **by_option):
    cells = [{"option": option, "criterion": "Cost", "score": score} for option, score in by_option.items()]
    return json.dumps({"argument": argument, "scores": cells})


def views(**advice):
    said = [{"expert": name, "view": f"As {name}.", "recommendations": [text]} for name, text in advice.items()]
    return json.dumps({"views": said})


def votes(*stances):
    return json.dumps({"votes": [{"number": n, "stance": s, "reason": "So."} for n, s in enumerate(stances, 1)]})


def draft(title):
    step = {"title": title, "detail": "In add().", "files": ["calc.py"], "check": "pytest passes"}
    return json.dumps({"approach": "Keep it small.", "steps": [step], "risks": ["A caller relies on it."]})


def objections(*said):
    return json.dumps({"objections": said})


def found(claim, *gaps):
    return json.dumps({"answer": "So.", "claims": [{"claim": claim, "sources": ["https://a.invalid"]}], "gaps": gaps})


def remedies(*titles):
    plans = [
        {"title": title, "steps": f"{title}, with care.", "findings": [number], "files": ["calc.py"], "effort": effort}
        for number, (title, effort) in enumerate(zip(titles, ("small", "medium", "large"), strict=True), 1)
    ]
    return json.dumps({"plans": [plan | {"is_code_defect": False} for plan in plans]})


def with_a_chain(old, home):
    steps = [{"cli": "codex", "model": model} for model in ("gpt-6-luna", "gpt-6-sol", "gpt-6.1-sol")]
    home.commit({".triflux/config/escalation-chain.json": json.dumps({"version": 1, "chain": steps})})


def with_worktree_settings(old, home):
    config = '[worktree]\ncopy = [".env"]\nsetup = "echo $TFX_WORKER_INDEX > port"\n'
    home.commit({".gitignore": ".env\nport\n", ".env": "local\n", ".triflux/config.toml": config})
    old("approve")


def on_a_branch(old, home):
    home.git("switch", "--quiet", "--create", "feature")
    home.commit({"shop.py": SHOP, "other.py": "OTHER = 1\n"})


CASES = {
    "quick, with no retry": Case(
        "quick",
        "auto 'fix the sum' --cli codex --role debugger --access full --skill tdd --retry 0",
        prepare=having({".claude/skills/tdd/SKILL.md": SKILL, "sub/keep": ""}),
        folder="sub",
        check=counting("touch checked; false"),
        before={"codex": [Hang()]},
        finished=0,
        after={"codex": [Shell("touch worked ../../outside"), "Tried."]},
        jobs=[("codex", "debugger")],
        told=(CONTEXT, SKILL, "fix the sum"),
        checks=(0, 1),
        receipt={"status": "failed", "verified": False, "access": "full"},
        files={"sub/worked": "", "sub/checked": "", "../outside": ""},
    ),
    "quick, in its second attempt": Case(
        "quick",
        "auto 'fix the sum' --cli claude",
        check=counting(),
        before={"claude": ["The first try.", Hang()]},
        finished=1,
        after={"claude": [MEND, "Fixed."]},
        jobs=[("claude", "executor")],
        told=(CONTEXT, "The first try.", "add is wrong"),
        checks=(1, 2),
        receipt={"verified": True, "answer": "Fixed.", "changed": ["calc.py"]},
    ),
    "quick, with ralph": Case(
        "quick",
        "auto 'fix the sum' --retry ralph --max-iterations 2",
        before={"codex": [MEND, "Tried.", Hang()], "claude": [rejection("Name the test.")]},
        finished=2,
        after={"codex": ["Tried again."], "claude": [rejection("Still no name.")]},
        jobs=[("codex", "executor"), ("claude", "verifier")],
        told=(CONTEXT, "Name the test."),
        receipt={"status": "failed", "changed": ["calc.py"]},
    ),
    "quick, with escalation": Case(
        "quick",
        "auto 'fix the sum' --retry auto-escalate --max-iterations 1",
        prepare=with_a_chain,
        check=counting(),
        before={"codex": ["Tried.", Hang()]},
        finished=1,
        after={"codex": ["Tried again.", MEND, "Fixed."]},
        jobs=[("codex", "executor")] * 2,
        checks=(1, 3),
        receipt={"jobs": [{"model": model} for model in ("gpt-6-luna", "gpt-6-sol", "gpt-6-sol", "gpt-6.1-sol")]},
    ),
    "quick, waiting for quota": Case(
        "quick",
        "auto 'fix the sum' --cli claude --wait-for-quota",
        prepare=lambda old, home: claude_account.sign_in(home),
        before={"claude": [Hang()]},
        finished=0,
        after={"claude": [lambda _: claude_account.usage_limit(int(time.time()) + 4), "Back."]},
        jobs=[("claude", "executor")] * 2,
        receipt={"answer": "Back."},
    ),
    "deep": Case(
        "deep",
        "auto 'fix the sum' --mode deep --lead claude --role debugger",
        check=counting(),
        before={"claude": ["THE NEEDS", "THE PLAN"], "codex": [approval(), "Tried.", Hang()]},
        finished=4,
        after={"codex": [MEND, "Fixed."], "claude": [approval()]},
        jobs=[("codex", "debugger"), ("claude", "code-reviewer")],
        told=(CONTEXT, "THE NEEDS", "THE PLAN", "+    return a + b"),
        checks=(1, 2),
        receipt={"verified": True, "changed": ["calc.py"]},
    ),
    "deep, with a team": Case(
        "deep",
        "auto 'add two files' --mode deep --parallel 2",
        check=counting("test -e a -a -e b"),
        before={
            "codex": ["THE NEEDS", "THE PLAN", split_into("a", "b", b=["a"]), Write("a", "a\n"), "Made a.", Hang()],
            "claude": [approval()],
        },
        finished=5,
        after={"codex": [Shell("cp a b"), "Made b."], "claude": [approval()]},
        jobs=[("codex", "executor"), ("claude", "code-reviewer")],
        told=(CONTEXT, "THE PLAN", "make b", "Made a."),
        checks=(0, 2),
        receipt={"verified": True, "changed": ["a", "b"], "branches": []},
    ),
    "qa": Case(
        "qa",
        f"qa 'the sums' --deep {TWO} --cli codex --role debugger",
        check=counting(),
        before={"codex": [MEND, "Fixed.", review(STRINGS), Hang()], "claude": [review(STRINGS)]},
        finished=3,
        # The finding's quote is gone from the code, so only the journal still has it as agreed.
        meanwhile=lambda home: home.write(home.repo / "calc.py", FIXED.replace("a + b", "sum((a, b))")),
        after={"codex": [Shell("echo '# numbers only' >> calc.py"), "Mended."]},
        jobs=[("codex", "debugger")],
        told=(CONTEXT, STRINGS["title"], STRINGS["body"]),
        checks=(2, 3),
        receipt={"verified": True, "findings": [STRINGS | {"votes": 2, "standing": "unanimous"}]},
    ),
    "deslop": Case(
        "deslop",
        f"deslop calc.py {TWO} --cli claude",
        prepare=having({"calc.py": SLOPPY}),
        check=counting(),
        before={"codex": [review(DEAD)], "claude": [review(DEAD), Hang()]},
        finished=2,
        after={"claude": [Shell("sed -i 1,4d calc.py"), "Removed."]},
        jobs=[("claude", "deslop")],
        told=(CONTEXT, DEAD["title"], DEAD["body"]),
        checks=(1, 3),
        receipt={"verified": True, "findings": [DEAD | {"votes": 2}], "branches": []},
        files={"calc.py": f"# Subtracts.\n{FIXED}"},
    ),
    "team, split by a planner": Case(
        "team",
        "auto 'build it' --parallel 3 --lead claude --agents codex,claude",
        prepare=with_worktree_settings,
        check=counting("test -e c"),
        before={
            "claude": [split_into("a", "b", "c", b=["a"], c=["b"]), Shell("echo half > half"), Hang()],
            "codex": [Write("a", "a\n"), "Made a."],
        },
        finished=2,
        after={"claude": [Shell("cat a half > b"), "Made b."], "codex": [Shell("cat b .env port > c"), "Made c."]},
        jobs=[("claude", "executor"), ("codex", "executor")],
        told=(CONTEXT, "build it", "make b", "Made a.", "make c"),
        checks=(0, 2),
        receipt={"workers": [{"name": name, "status": "completed"} for name in ("1-a", "2-b", "3-c")], "branches": []},
        files={"c": "a\nhalf\nlocal\n3\n"},
    ),
    "team, assigned by the user": Case(
        "team",
        "multi --assign 'codex:make a' --assign 'claude:make b:writer' --teammate-mode headless",
        before={"codex": [Write("a", "a\n"), "Made a."], "claude": [Hang()]},
        finished=1,
        after={"claude": [Shell("echo b > b"), "Made b."]},
        jobs=[("claude", "writer")],
        told=(CONTEXT, "make b"),
        files={"a": "a\n", "b": "b\n"},
    ),
    "team, at the check of its merged work": Case(
        "team",
        "auto 'build it' --parallel 2 --retry 0",
        check=counting("test -e a -a -e b", hangs_at=1),
        before={"codex": [split_into("a", "b", b=["a"]), Write("a", "a\n"), "Made a.", Write("b", "b\n"), "Made b."]},
        finished=3,
        after={},
        jobs=[],
        told=(),
        checks=(1, 3),
        receipt={"verified": True, "changed": ["a", "b"], "branches": []},
    ),
    "race, with a racer left": Case(
        "race",
        "auto 'fix the sum' --race --agents codex --role debugger",
        check=counting(),
        before={"codex": ["Tried.", Hang()]},
        finished=1,
        after={"codex": [MEND, "Fixed."]},
        jobs=[("codex", "debugger")],
        checks=(1, 3),
        receipt={"verified": True, "answer": "Fixed.", "workers": [{"name": "codex", "status": "completed"}]},
        files={"calc.py": FIXED},
    ),
    "race, already won": Case(
        "race",
        "auto 'fix the sum' --race --agents codex,claude --retry 0",
        check=counting(hangs_at=2),
        before={"claude": [Hang()], "codex": [MEND, "Fixed."]},
        finished=1,
        after={},
        jobs=[],
        told=(),
        checks=(2, 4),
        receipt={"verified": True, "answer": "Fixed."},
        files={"calc.py": FIXED},
    ),
    "review, by a council": Case(
        "review",
        f"review shop.py --base main --focus 'empty carts' --deep {TWO} --role security-reviewer",
        prepare=on_a_branch,
        before={"claude": [review(division("claude"))], "codex": [Hang()]},
        finished=1,
        # The second reviewer is to see the change that the first one saw.
        meanwhile=lambda home: home.write(home.repo / "shop.py", SHOP.replace("Prices.", "Sums.")),
        after={"codex": [review(division("codex"))]},
        jobs=[("codex", "security-reviewer")],
        told=(CONTEXT, "empty carts", '+"""Prices."""'),
        receipt={"verdict": "changes", "independent": True, "findings": [{"file": "shop.py", "line": 9, "votes": 2}]},
    ),
    "review, of a commit": Case(
        "review",
        "review --commit HEAD --cli codex",
        prepare=on_a_branch,
        before={"codex": [Hang()]},
        finished=0,
        # The quote is then in the commit alone.
        meanwhile=lambda home: home.commit({"shop.py": "\n"}),
        after={"codex": [review(injection(line=1))]},
        jobs=[("codex", "code-reviewer")],
        told=(CONTEXT, "+OTHER = 1"),
        receipt={"verdict": "changes", "findings": [injection()]},
    ),
    "consensus": Case(
        "consensus",
        f"auto 'what can crash?' --mode consensus {TWO} --lead codex --role architect",
        prepare=having({"shop.py": SHOP}),
        before={"codex": [review(injection()), Hang()], "claude": [review(injection())]},
        finished=2,
        after={"codex": ["The query can."]},
        jobs=[("codex", "architect")],
        told=(CONTEXT, "what can crash?", injection()["title"]),
        receipt={"lead": "codex", "summary": "The query can.", "findings": [injection() | {"votes": 2}]},
    ),
    "debate, with its options and criteria given": Case(
        "debate",
        f"debate 'which store?' --options 'Files|SQLite' --criteria Cost {TWO}",
        before={"claude": [scores("It is small.", Files=2, SQLite=9)], "codex": [Hang()]},
        finished=1,
        after={"codex": [scores("It is safe.", Files=3, SQLite=8)]},
        jobs=[("codex", "analyst")],
        told=(CONTEXT, "which store?", "SQLite"),
        receipt={"options": ["Files", "SQLite"], "criteria": ["Cost"], "winner": "SQLite", "rounds": 1},
    ),
    "debate, framed by its lead": Case(
        "debate",
        f"debate 'which store?' --lead codex {TWO}",
        before={
            "codex": [
                json.dumps({"options": ["Files", "SQLite"], "criteria": ["Cost"]}),
                scores("Files are plain.", Files=9, SQLite=2),
                Hang(),
            ],
            "claude": [scores("It is small.", Files=2, SQLite=9)] * 2,
        },
        finished=4,
        after={"codex": [scores("That is so.", Files=3, SQLite=8)]},
        jobs=[("codex", "analyst")],
        told=(CONTEXT, "Files are plain.", "It is small."),
        receipt={"winner": "SQLite", "rounds": 2, "changed_mind": ["codex"]},
    ),
    "panel, with its experts given": Case(
        "panel",
        "panel 'how to store it?' --experts 'codex:DBA|SRE;claude:Security'",
        before={
            "codex": [views(DBA="Add an index.", SRE="Back it up."), Hang()],
            "claude": [views(Security="Check the input."), votes("agree", "agree", "agree")],
        },
        finished=3,
        after={"codex": [votes("agree", "agree", "agree")]},
        jobs=[("codex", "analyst")],
        told=(CONTEXT, "Add an index.", "Check the input."),
        receipt={
            "experts": [{"name": "Security", "lane": "claude"}, {"name": "DBA", "lane": "codex"}, {"name": "SRE"}],
            "recommendations": [{"votes": 2}] * 3,
        },
    ),
    "panel, picked by its lead": Case(
        "panel",
        "panel 'how to store it?' --lanes codex",
        before={"codex": [json.dumps({"experts": ["DBA", "SRE"]}), Hang()]},
        finished=1,
        after={"codex": [views(DBA="Add an index.", SRE="Back it up."), votes("agree", "agree")]},
        jobs=[("codex", "analyst")] * 2,
        told=(CONTEXT, "DBA", "SRE"),
        receipt={"experts": [{"name": "DBA", "lane": "codex"}, {"name": "SRE", "lane": "codex"}]},
    ),
    "plan": Case(
        "plan",
        f"plan 'mend the sum' --deep --lead codex {TWO}",
        before={"codex": [draft("First"), Hang()], "claude": [objections(), objections("No rollback.")]},
        finished=3,
        after={"codex": [draft("Second")], "claude": [objections(), objections()]},
        jobs=[("codex", "planner"), ("claude", "architect"), ("claude", "critic")],
        told=(CONTEXT, "mend the sum", "First", "No rollback."),
        receipt={"planner": "codex", "verdict": "approve", "revisions": 1, "steps": [{"title": "Second"}]},
    ),
    "research": Case(
        "research",
        "research 'how does SQLite lock?' --auto --depth deep --cli codex --output report.md",
        before={
            "codex": [json.dumps({"questions": ["Do readers wait?"]}), found("Readers go on.", "And keys?"), Hang()]
        },
        finished=2,
        after={"codex": [found("Keys are off by default.")]},
        jobs=[("codex", "scientist-deep")],
        told=(CONTEXT, "And keys?"),
        receipt={"questions": ["Do readers wait?"], "gaps": []},
        files={"report.md": "Keys are off by default."},
    ),
    "refine": Case(
        "refine",
        f"refine docs calc.py test_calc.py {TWO} --lead codex --cli codex --budget 17 --max-plans 2",
        prepare=having({"calc.py": f"# Sums.\n{SLOPPY}"}),
        check=counting(),
        before={
            "claude": [review(DEAD, COMMENT, IMPORT)],
            "codex": [
                review(DEAD, COMMENT, IMPORT),
                remedies("Drop the heading", "Reword", "Wrap the test"),
                Shell("sed -i 1d calc.py"),
                "Dropped.",
                Hang(),
            ],
        },
        finished=4,
        after={"codex": [Shell("sed -i s/Subtracts/Adds/ calc.py"), "Reworded."]},
        jobs=[("codex", "writer")],
        told=(CONTEXT, "Reword, with care."),
        checks=(2, 3),
        receipt={
            "budget": 17,
            "regions": [{"files": 2, "unread": None}],
            "plans": [
                {"title": "Drop the heading", "status": "applied", "effort": "small", "check": {"exit_code": 0}},
                {"title": "Reword", "status": "applied", "effort": "medium"},
                {"title": "Wrap the test", "status": "not tried"},
            ],
        },
    ),
    "tx plan": Case(
        "tx.plan",
        "tx plan --cli codex",
        prepare=lambda old, home: old.open_transaction(CHECK),
        before={"codex": ["I wrote nothing.", Hang()]},
        finished=1,
        after={"codex": [Write(f"{CHANGE}/tasks.md", OPEN), Write(f"{CHANGE}/specs/calc/spec.md", SPEC), "Planned."]},
        jobs=[("codex", "executor")],
        told=(CONTEXT, "mend the sum", '<artifact id="specs"', "I wrote nothing."),
        receipt={"verified": None, "check": {"exit_code": 0}},
        files={f"{CHANGE}/tasks.md": OPEN},
    ),
    "tx apply": Case(
        "tx.apply",
        "tx apply --cli codex",
        prepare=lambda old, home: old.open_transaction("false", tasks=OPEN),
        check=counting(),
        before={"codex": ["Tried.", Hang()]},
        finished=1,
        after={"codex": [MEND, Write(f"{CHANGE}/tasks.md", TICKED), "Applied."]},
        jobs=[("codex", "executor")],
        told=(CONTEXT, "mend the sum", "add is wrong"),
        checks=(1, 2),
        receipt={"verified": True},
        files={"calc.py": FIXED},
    ),
    "tx verify": Case(
        "tx.verify",
        "tx verify --cli codex",
        prepare=lambda old, home: old.open_transaction("false", tasks=TICKED, files={"calc.py": FIXED}),
        check=counting(),
        before={"codex": [Hang()]},
        finished=0,
        after={"codex": [approval()]},
        jobs=[("codex", "verifier")],
        told=(CONTEXT, "mend the sum", "+    return a + b"),
        checks=(1, 2),
        receipt={"verified": True, "independent": True},
    ),
}


def script(models, replies):
    """Returns a function that gives each lane's requests from now on."""
    earlier = {lane: len(models[lane].requests) for lane in ("codex", "claude", "gemini")}
    for lane in earlier:
        models[lane].answers(*replies.get(lane, []), "Nobody was to ask for this.")
    return lambda: {lane: new for lane, count in earlier.items() if (new := models[lane].requests[count:])}


def lengths(by_lane):
    return {lane: len(each) for lane, each in by_lane.items()}


USUAL = {
    "quick, in its second attempt", "quick, with escalation", "deep", "team, split by a planner",
    "race, with a racer left", "review, by a council", "debate, with its options and criteria given", "tx verify",
}  # fmt: skip


@pytest.mark.parametrize(
    "case", [pytest.param(CASES[name], id=name, marks=[pytest.mark.extended] * (name not in USUAL)) for name in CASES]
)
def test_a_run_that_was_cut_off_goes_on_with_its_flags_and_repeats_nothing(old, tfx, home, models, case):
    case.prepare(old, home)
    asked = script(models, case.before)
    flags = ["--context", CONTEXT, "--async", *(["--check", case.check] if case.check else [])]
    started = old(*shlex.split(case.command), *flags, cwd=home.repo / case.folder)
    assert started.get("flow") == case.flow, started
    # A race's loser may be stopped before it has asked for anything.
    needed = {lane: replies for lane, replies in case.before.items() if case.after or replies != [Hang()]}
    until(lambda: lengths(asked()).items() >= lengths(needed).items() and checks_run(home) == case.checks[0])
    cut = old.kill(started, finished=case.finished)
    assert tfx("wait", cut["id"])["status"] == "lost"
    case.meanwhile(home)
    asked = script(models, case.after)

    # The check counts its runs outside the tree, which the sandbox would not allow.
    run = tfx("resume", cut["id"], *(["--check-access", "full"] if case.check else []))

    assert losses({"status": "done", "flow": case.flow, "title": cut["title"]} | case.receipt, run) == [], run["error"]
    finished = [job for job in cut["jobs"] if job["outcome"] == "ok"]
    assert losses(finished, [job for job in run["jobs"] if job["id"] in {each["id"] for each in finished}]) == []
    assert run.jobs("lane", "role")[len(cut["jobs"]) :] == case.jobs
    assert lengths(asked()) == lengths(case.after)
    # The earlier messages of a continued conversation are the release's, and prove nothing.
    told = "\n".join(request.user_texts[-1] for requests in asked().values() for request in requests)
    assert [words for words in case.told if words not in told] == []
    assert [name for name, text in case.files.items() if text not in (home.repo / name).read_text()] == []
    log = tfx.text("logs", cut["id"]).stdout
    for_the_proof = re.findall(r" (?:baseline-\w+|\S+-users-tests) (?:passed|failed)", log)
    assert len(for_the_proof) == len(set(for_the_proof)), log
    assert checks_run(home) - len(for_the_proof) == case.checks[1], log


def test_a_merge_that_was_cut_off_is_shown_as_lost_and_can_be_repeated(old, tfx, home, models):
    models.codex.answers(MEND, "Fixed.")
    race = old("auto", "fix the sum", "--race", "--agents", "codex", "--check", "false", "--retry", "0")
    started = old("merge", race["id"], "--branch", "codex", "--check", counting(hangs_at=1), "--async")
    until(lambda: checks_run(home))
    old.kill(started, finished=0)

    lost = tfx("wait", started["id"])
    assert (lost["flow"], lost["status"], (home.repo / "calc.py").read_text()) == ("merge", "lost", BROKEN)
    assert tfx("resume", started["id"]).exit_code == 2
    merged = tfx("merge", race["id"], "--branch", "codex", "--check", CHECK)
    assert (merged["status"], merged["verified"], (home.repo / "calc.py").read_text()) == ("done", True, FIXED)


@pytest.mark.extended
def test_a_close_that_was_cut_off_goes_on_waiting_for_ci_and_merges_its_pull_request(old, tfx, home, models, request):
    if not os.path.exists("/usr/bin/gh"):
        (pytest.fail if request.config.getoption("--no-skips") else pytest.skip)("missing: /usr/bin/gh")
    models.codex.answers(approval())
    with GitHub(home) as hub:
        old.open_transaction(counting(), tasks=TICKED, files={"calc.py": FIXED})
        assert old("tx", "verify", "--cli", "codex")["verified"]
        hub.checks = {"tests": None}
        started = old("tx", "close", "--ci-timeout", "600", "--async")
        until(lambda: hub.pulls and "CI on" in old.text("logs").stdout)
        old.kill(started, finished=0)
        assert tfx("wait")["status"] == "lost"
        assert losses(old("tx", "status"), tfx("tx", "status")) == []
        checks = checks_run(home)

        def pass_after_one_look(_, path):
            if path.endswith("/check-runs"):
                hub.checks = {"tests": "success"}

        hub.after = pass_after_one_look
        run = tfx("resume", started["id"])

        assert (run["flow"], run["status"], run["pull_request"], len(hub.pulls)) == ("tx.close", "done", 1, 1)
        assert hub.git("log", "--format=%s", "main").splitlines() == ["fix: mend the sum (#1)", "work"]
        assert (hub.git("branch"), checks_run(home)) == ("* main", checks)
    assert ((home.repo / "calc.py").read_text(), tfx("tx", "status")["transactions"]) == (FIXED, [])
