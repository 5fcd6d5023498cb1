"""One real Temporal server and two workers, each with a home and a real Codex. The submitter has no CLI at all."""

import base64
import os
import re
import signal
import threading
import time

import psutil
import pytest

from rig.codex_account import usage_limit
from rig.fleet import Fleet, Machine
from rig.home import Home, until
from rig.landing import is_in_git
from rig.models import Models
from rig.replies import Hang, Shell, Write
from rig.sshd import Sshd
from rig.tfx import CHECK, FIXED, TFX, Tfx, split_into

pytestmark = pytest.mark.xdist_group("fleet")

SECRET = "the-recipe-is-pears"
ONCE = Shell("echo once >> applied")


@pytest.fixture(scope="module")
def models():
    with Models() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(tools, models):
    with Fleet(tools, models.url) as started:
        started.up()
        started.add("ash", "elm", slots=2)
        yield started


@pytest.fixture
def home(tools, models, fleet):
    with Home(tools, models.url, clis=[]) as user:
        fleet.configure(user)
        yield user


def machine_of(tfx, run, other_than=None):
    """Where the run's latest job is, read from its log, which costs no process."""

    def latest():
        names = re.findall(r"runs on (\w+)", (tfx.home.state / "runs" / run["id"] / "log").read_text())
        return names and names[-1] != other_than and names[-1]

    return until(latest)


def asked(models, words):
    return [request for request in models.codex.requests if words in request.prompt]


def held(gate, reply):
    return lambda _: gate.wait(120) and reply


def history_of(fleet, run):
    """All that Temporal keeps of a run, with its payloads decoded."""
    ids = [each["execution"]["workflowId"] for each in fleet.temporal("workflow", "list")]
    text = "".join(str(fleet.temporal("workflow", "show", "-w", key)) for key in ids if key.startswith(run["id"]))
    return text + "".join(base64.b64decode(data).decode() for data in re.findall(r"'data': '([^']*)'", text))


def test_a_team_works_and_is_checked_elsewhere_and_temporal_learns_no_content(tfx, home, models, fleet):
    home.commit({".gitignore": "ready\n.env\n", ".triflux/config.toml": '[worktree]\nsetup = "touch ready"\n'})
    home.write(home.repo / "dirty 한글.txt", f"{SECRET}\n")
    home.write(home.repo / ".env", "KEY=1\n")
    home.write(home.repo / "diary.txt", "nobody changes this\n")
    draft = home.write(home.repo / "draft", "mine\n")
    tfx("approve")
    models.codex.answers(split_into("a", "b"), when="role of planner")
    for name, act in {"a": Shell("cat dirty* >> a; echo theirs >> draft"), "b": Write("calc.py", FIXED)}.items():
        models.codex.answers(act, f"Made {name} with {SECRET}.", when=f"<task>\nmake {name}\n")
    check = f"cat a diary.txt && test -f ready && test ! -f .env && test $HOME != {home.path} && {CHECK}"

    run = tfx("auto", f"build it with {SECRET}", "--parallel", "12", "--fleet", "--check", check)

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["a", "calc.py", "draft"]), run
    assert (
        draft.read_text() == "mine\ntheirs\n" and not is_in_git(home, "nobody changes") and not is_in_git(home, "diary")
    )
    assert (home.repo / "a").read_text() == f"{SECRET}\n" and f"Made b with {SECRET}" in run["answer"]
    assert {*run.jobs("machine"), run["check"]["machine"]} <= {"ash", "elm"}
    assert f"machine: {run.jobs('machine')[0]}" in tfx.text("status", run["id"]).stdout
    assert re.search(r"on (ash|elm): codex: running .*cat dirty", (home.state / "runs" / run["id"] / "log").read_text())
    assert fleet.refs() == [] and home.git("for-each-ref", "refs/tfx1", "refs/triflux", "refs/heads/tfx") == ""
    assert not [path for one in fleet.machines.values() for path in (one.home.state / "worktrees").glob("*")]
    history = history_of(fleet, run)
    assert history.count('"lane":"codex"') >= 3
    assert not [word for word in (SECRET, "calc.py", "made-up", str(fleet.remote), "touch ready") if word in history]


@pytest.mark.extended
def test_a_shallow_clone_is_proven_test_by_test_and_its_ignored_files_stay_its_own(tfx, home, models, fleet):
    tests = "import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n    def test_add(self):\n"
    home.commit({".gitignore": "dev.db\n__pycache__/\n"})
    home.git("clone", "--quiet", "--depth=1", home.repo.as_uri(), clone := home.root / "clone")
    home.write(clone / "test_sum.py", f"{tests}        assert add(1, 2) == 3\n")
    database = home.write(clone / "dev.db", "mine")
    rewrite = Shell("echo __pycache__/ > .gitignore; echo dev.db >> .gitignore; echo '# sum' >> test_sum.py")
    models.codex.answers(Write("calc.py", FIXED), rewrite, "Fixed.", when="mend the shallow sum")

    run = tfx("auto", "mend the shallow sum", "--fleet", "--check", "python3 -m unittest test_sum", cwd=clone)

    assert "status" in run, run["error"]
    assert (run["status"], run["proof"]["level"], len(run["proof"]["fixed"])) == ("done", "fixed", 1), run
    assert run["changed"] == [".gitignore", "calc.py", "test_sum.py"] and fleet.refs() == []

    models.codex.answers(Shell(": > .gitignore; echo theirs > dev.db"), "Done.", when="tidy the shallow rules")
    run = tfx("auto", "tidy the shallow rules", "--fleet", "--no-check", cwd=clone)
    assert (run["changed"], database.read_text()) == ([".gitignore"], "mine"), run
    assert run.noticed("git ignored dev.db") and not is_in_git(home, "theirs", clone)


@pytest.mark.extended
def test_a_job_outlives_a_killed_worker_and_then_a_frozen_one(tfx, home, models, fleet):
    fleet.configure(home, "heartbeat_seconds = 4")
    thaw = threading.Event()
    models.codex.answers(ONCE, Hang(), ONCE, held(thaw, "Too late."), ONCE, "In time.", when="add a hardy line")
    run = tfx("auto", "add a hardy line", "--fleet", "--async")
    until(lambda: len(asked(models, "hardy")) == 2)
    killed = fleet.machines[machine_of(tfx, run)]
    killed.process.kill()
    killed.process.wait()
    frozen = fleet.machines[machine_of(tfx, run, other_than=killed.name)]
    until(lambda: len(asked(models, "hardy")) == 4)
    frozen.signal_all(signal.SIGSTOP)
    try:
        killed.start()
        run = tfx("wait", run["id"])
    finally:
        thaw.set()
        frozen.signal_all(signal.SIGCONT)
    until(lambda: re.search(rf"{run['id']}-\w+: (given up|failed)", frozen.log.read_text()))

    assert (run["status"], run["answer"], run.jobs("machine")) == ("done", "In time.", [killed.name])
    assert run.noticed(f"moved from {frozen.name} to {killed.name}")
    assert (home.repo / "applied").read_text() == "once\n" and fleet.refs() == []
    until(lambda: not killed.children() and not frozen.children())


def test_a_job_outlives_its_submitter_and_a_restart_of_the_server_and_is_collected(tfx, home, models, fleet):
    fleet.configure(home, "heartbeat_seconds = 300")
    go_on = threading.Event()
    models.codex.answers(ONCE, held(go_on, "Done alone."), when="add a lonely line")
    run = tfx("auto", "add a lonely line", "--fleet", "--async")
    until(lambda: len(asked(models, "lonely")) == 2)
    machine = fleet.machines[machine_of(tfx, run)]
    until(lambda: f"codex on {machine.name}" in tfx.text("hud", stdin="{}").stdout)
    os.kill(run["pid"], signal.SIGKILL)
    assert tfx("wait", run["id"])["status"] == "lost"
    swept = tfx("gc", "--older-than", "0")
    assert (swept["removed"], swept["kept_for_fleet"]) == ([], [run["id"]])
    assert fleet.tfx("fleet", "down")["stopped"]
    assert "tfx fleet up" in tfx("resume", run["id"])["error"]["fix"]
    fleet.up()
    go_on.set()
    until(lambda: re.search(rf"{run['id']}-\w+: answered", machine.log.read_text()))
    home.write(home.repo / "mine", "written meanwhile\n")

    run = tfx("resume", run["id"])

    assert (run["status"], run["answer"], run["changed"]) == ("done", "Done alone.", ["applied"]), run
    assert (home.repo / "applied").read_text() == "once\n" and (home.repo / "mine").exists()
    assert (len(run["jobs"]), len(asked(models, "lonely")), fleet.refs()) == (1, 2, [])
    until(lambda: len(tfx("fleet", "status")["workers"]) == 2)  # For the next test.


def test_cancel_ends_the_remote_processes_with_or_without_a_supervisor(tfx, home, models, fleet):
    def sleepers():
        ours = {process.pid for machine in fleet.machines.values() for process in machine.children()}
        return [each for each in psutil.process_iter(["name"]) if each.pid in ours and each.info["name"] == "sleep"]

    def has_begun(word):
        places = (machine.home.state / "worktrees" for machine in fleet.machines.values())
        return any(word in path.read_text() for place in places for path in place.glob("*/begun")) and sleepers()

    def sleep_after(word):
        models.codex.answers(Shell(f"echo {word} >> begun; sleep 600"), Hang(), when="add a slow line")

    sleep_after("first")
    run = tfx("auto", "add a slow line", "--fleet", "--async")
    until(lambda: has_begun("first"))
    cancelled = tfx("cancel", run["id"])
    assert (cancelled["status"], cancelled["changed"]) == ("cancelled", ["begun"]), cancelled
    assert cancelled.jobs("outcome") == ["cancelled"] and not sleepers() and fleet.refs() == []

    sleep_after("second")
    run = tfx("resume", run["id"], "--async")
    until(lambda: has_begun("second"))
    os.kill(run["pid"], signal.SIGTERM)  # As when the laptop shuts down.
    assert tfx("wait", run["id"])["status"] == "lost" and sleepers()
    cancelled = tfx("cancel", run["id"])
    assert cancelled["status"] == "cancelled" and not sleepers() and fleet.refs() == []

    models.codex.answers("Finished.", when="add a slow line")
    assert tfx("resume", run["id"])["status"] == "done"
    assert (home.repo / "begun").read_text() == "first\nsecond\n"


@pytest.mark.extended
def test_a_limit_sends_the_job_to_another_machine_which_then_keeps_the_conversation(tfx, home, models, fleet):
    limit = usage_limit(time.time() + 3600)
    models.codex.answers(limit, "A guess.", Write("calc.py", FIXED), "Fixed.", when="fix the sum")

    run = tfx("auto", "fix the sum", "--fleet", "--cli", "codex", "--check", CHECK)

    assert (run["status"], run["verified"], run.jobs("outcome")) == ("done", True, ["quota", "ok", "ok"]), run
    spent, second, third = run.jobs("machine")
    assert spent != second == third and run.noticed(f"on {spent}, codex")
    assert "A guess." in asked(models, "add is wrong")[-1].text
    assert not (home.path / ".claude/cache/triflux/limits/codex.json").exists()

    models.codex.answers(limit, when="yes, do that")
    refused = tfx("reply", run["id"], "yes, do that")
    assert (refused["status"], refused.jobs("machine")) == ("failed", [second]), refused
    assert f"only {second} has the conversation" in refused["error"]["message"]


@pytest.mark.extended
def test_a_reply_reaches_its_conversation_and_an_edit_during_its_check_is_checked_too(tfx, home, models, fleet):
    models.codex.answers("Shall I fix add?", when="ponder the sum")
    first = tfx("auto", "ponder the sum", "--fleet", "--role", "executor")
    models.codex.answers(Write("calc.py", FIXED), "Fixed.", when="go ahead")
    pause = "touch waiting && while [ -e waiting ]; do sleep 0.1; done"

    started = tfx("reply", first["id"], "go ahead", "--check", f"{CHECK} && test ! -f mine && {pause}", "--async")
    places = [machine.home.state / "worktrees" for machine in fleet.machines.values()]
    [waiting] = until(lambda: [path for place in places for path in place.glob("*/waiting")])
    home.write(home.repo / "mine", "broken\n")
    waiting.unlink()
    run = tfx("wait", started["id"])

    assert run.jobs("machine") == first.jobs("machine") and "Shall I fix add?" in asked(models, "go ahead")[0].text
    assert (run["status"], run["verified"], run["changed"]) == ("failed", False, ["calc.py", "mine"]), run
    assert run.noticed("did not see what changed here meanwhile: mine")


def test_what_the_fleet_cannot_do_is_refused_before_a_run_starts(tfx, home, fleet):
    assert "no worker offers claude" in tfx("auto", "fix it", "--fleet", "--cli", "claude")["error"]["message"]
    wider = tfx("auto", "fix it", "--fleet", "--access", "network")
    assert wider.exit_code == 78 and "tfx fleet worker --access network" in wider["error"]["fix"]
    home.git("remote", "add", "origin", fleet.remote)
    assert "cannot be read" in tfx("auto", "fix it", "--fleet-remote", "origin")["error"]["message"]
    tfx.configure("")
    assert "--fleet-remote" in tfx("auto", "fix it", "--fleet")["error"]["fix"]
    assert tfx("status")["runs"] == []


def test_a_host_joins_through_a_tunnel_and_leaves_with_it_and_all_listen_on_loopback(tfx, home, fleet):
    guest = Machine(fleet, "box", 1)
    with guest.home, Sshd(home, guest.home):
        Tfx(guest.home).configure("")
        home.write(".config/triflux/hosts.json", '{"hosts": {"box": {}}}')
        with tfx.spawn("fleet", "join", "box", "--slots", "3", "--tfx", str(TFX)) as join:
            try:
                box = until(lambda: [one for one in tfx("fleet", "status")["workers"] if one["machine"] == "box"])[0]
                listening = {
                    connection.laddr.ip for connection in psutil.net_connections() if connection.status == "LISTEN"
                    and connection.pid in {process.pid for process in fleet.home.processes()}
                }  # fmt: skip
            finally:
                join.kill()
        until(lambda: not guest.home.processes())

    assert (box["slots"], box["access"], box["sign_ins"]) == (3, "write", [{"lane": "codex", "billing": "provider"}])
    assert listening == {"127.0.0.1"}


def test_a_queue_runs_its_tasks_on_the_fleet(tfx, home, models):
    for task in ("queued one", "queued two"):
        models.codex.answers(Write("calc.py", FIXED), "Fixed.", when=task)
    run = tfx("queue", "-", "--fleet", "--parallel", "2", "--check", CHECK, stdin="queued one\nqueued two\n")
    assert [(task["status"], task["proof"]) for task in run["tasks"]] == [("done", "fixed")] * 2, run["answer"]
    assert home.git("show", f"{run['tasks'][1]['branch']}:calc.py") == FIXED and home.git("status", "--short") == ""
