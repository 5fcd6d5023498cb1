"""The supervisor is killed at seeded points: as it calls git, as a worker starts or ends, as the check runs."""

import contextlib
import random
import shutil
import time

import psutil
import pytest

from rig import faulty
from rig.tfx import CALCULATOR, FIXED, approval, rejection, split_into

# A ledger of its own says what was paid for. A job is known by what it is asked, and its answer by that alone.
WORKER = """
import pathlib, re

def note(name, text):
    with open(os.path.join(os.environ["LEDGERS"], name), "a") as ledger:
        ledger.write(text)

def write(name, text):
    pathlib.Path(name).write_text(text)

member = re.search(r"<task>\\nmake (\\w)", prompt)
if member:
    job, answer = member[0].split()[-1], "Made."
elif "Split the original" in prompt:
    job, answer = "split", SPLIT
elif "role of code-reviewer" in prompt:
    job, answer = ("review again", APPROVAL) if "document it" in prompt else ("review", REJECTION)
elif "role of executor" in prompt:
    job, answer = "document" if "document it" in prompt else "mend" if "add is wrong" in prompt else "try", "Done."
else:
    job, answer = re.search(r"role of (\\w+)", prompt)[1], APPROVAL

note("jobs", f"start {job}\\n")
note("ticks", ".")
time.sleep(0.1)
if member:
    write(job, job + (open("a").read() if job == "c" else ""))
elif job in ("try", "mend", "document"):
    write(*{"try": ("calc.py", "add = max\\n"), "mend": ("calc.py", FIXED), "document": ("doc", "doc")}[job])
# Of the workers that outlive their supervisor, some finish and some are still at it when the loss is noticed.
if os.path.exists(os.environ["LEDGERS"] + "/linger"):
    time.sleep(600)
finish(answer)
note("jobs", f"end {job}\\n")
note("ticks", ".")
"""
SEED = 2
TICK = 'printf . >> "$LEDGERS/ticks"'
# The flags, the files that the run adds, and the most ticks between kills: about a third of the run.
RUNS = {
    "deep": (["--mode", "deep"], {"doc": "doc"}, 12),
    "parallel": (["--parallel", "3"], {"a": "a", "b": "b", "c": "ca"}, 60),
}


@pytest.fixture
def ledgers(home, tools):
    home.env["LEDGERS"] = str(home.root)
    home.uninstall("claude", "gemini")
    texts = {"SPLIT": split_into(*"abc", c=["a"]), "APPROVAL": approval(), "REJECTION": rejection("document it")}
    faulty.codex(home, f"globals().update({texts | {'FIXED': FIXED}!r}){WORKER}")
    home.write(home.bin / "git", f'#!/bin/sh\n{TICK}\nexec {shutil.which("git", path=tools)} "$@"\n').chmod(0o755)
    return home.write(home.root / "ticks", ""), home.root / "jobs"


def kill_after(pid, ticks, count):
    goal = ticks.stat().st_size + count
    with contextlib.suppress(psutil.NoSuchProcess):
        supervisor = psutil.Process(pid)
        while ticks.stat().st_size < goal and supervisor.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.002)
        supervisor.kill()


@pytest.mark.parametrize("kind", RUNS)
@pytest.mark.extended
def test_a_run_that_is_killed_again_and_again_ends_as_if_left_alone(tfx, home, ledgers, kind):
    (ticks, jobs), (flags, added, stretch), chance = ledgers, RUNS[kind], random.Random(f"{kind} {SEED}")
    linger = home.root / "linger"
    home.write(home.repo / "mine", "mine")
    run = tfx("auto", "fix it", *flags, "--check", f"{TICK}; python3 -B test_calc.py", "--check-access=full", "--async")

    for _ in range(5):
        kill_after(run["pid"], ticks, chance.randint(0, stretch))
        if chance.random() < 0.7:
            linger.touch()
        run = tfx("wait")
        linger.unlink(missing_ok=True)
        if run["status"] != "lost":
            break
        assert tfx.leaves_no_process()
        run = tfx("resume", "--async")
    run = tfx("wait")

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, sorted([*added, "calc.py"])), run
    assert "resumed" in tfx.text("logs").stdout
    files = {path.name: path.read_text() for path in home.repo.iterdir() if path.name != ".git"}
    assert files == CALCULATOR | added | {"calc.py": FIXED, "mine": "mine"}
    lines = jobs.read_text().splitlines()
    for place, line in enumerate(lines):
        assert not line.startswith("end") or f"start{line[3:]}" not in lines[place:]
    assert (run["branches"], list(home.state.glob("worktrees/*"))) == ([], [])
    assert tfx.leaves_no_process()
