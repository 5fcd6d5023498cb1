import json
import os
import signal
import threading
from pathlib import Path

import pytest

from rig.home import until
from rig.replies import Hang, Write
from rig.terminal import Terminal
from rig.tfx import CHECK, FIXED, TFX, split_into
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.records import Request, WorktreeSettings
from tfx_plugin.state.errors import Misuse
from tfx_plugin.teams import control

PAIR = ("--assign", "codex:make a", "--assign", "codex:make b")
IN_CLAUDE_CODE = {"CLAUDECODE": "1"}


def held(models, name):
    """The worker that is to `make NAME` answers once the returned event is set."""
    release = threading.Event()
    models.codex.answers(lambda _: release.wait(90) and f"Made {name}.", when=f"<task>\nmake {name}")
    return release


def index_of(home, run):
    path = home.root / "tmp/tfx-headless" / f"{run['id']}.results.json"
    return json.loads(until(lambda: path.exists() and path.read_text()))


def panes(home, run):
    return home.run("tmux", "-L", f"tfx-{run['id']}", "list-panes", "-F", "#{pane_title}").stdout.splitlines()


def rows(home):
    listed = json.loads(home.run("claude", "agents", "--json", "--all").stdout)
    return {row["name"].split()[-1]: row for row in listed if row.get("name", "").startswith("tfx ")}


def test_the_node_triflux_command_line_ends_with_its_closing_line_and_index(tfx, home, models):
    models.codex.answers(Write("calc.py", FIXED), "Fixed.", when="<task>\nfix: add\n")
    flags = ("--timeout", "0", "--layout", "1xn", "--cwd", home.repo)
    assign = ("--assign", "codex:fix: add:executor", "--assign", "codex:--look at it:code-reviewer")

    done = tfx.text("multi", *assign, *flags, "--check", CHECK, cwd=home.path)

    *_, closing, path = done.stdout.splitlines()
    assert (done.returncode, closing) == (0, "=== HEADLESS_COMPLETE succeeded=2 failed=0 total=2 ===")
    index = json.loads(Path(path).read_text())
    assert index["completed"] and index["finishedAt"].endswith("Z")
    workers = [(each["paneName"], each["cli"], each["role"], each["exitCode"]) for each in index["workers"]]
    assert workers == [("worker-1", "codex", "executor", 0), ("worker-2", "codex", "code-reviewer", 0)]
    assert Path(index["workers"][0]["resultFile"]).read_text().strip() == "Fixed."
    assert Path(path).parent.stat().st_mode & 0o777 == 0o700
    assert (home.repo / "calc.py").read_text() == FIXED and tfx.leaves_no_process()


def test_a_team_is_watched_told_stopped_and_resumed(tfx, home, models):
    models.codex.answers(split_into("a", "b"), when="role of planner")
    a, b = held(models, "a"), held(models, "b")
    terminal = Terminal(home, "bash", "--norc")
    terminal.type(f"{TFX} multi 'build it' --agents codex --lead codex --async && {TFX} wait")
    terminal.shows("2-b  codex  running")
    run = tfx("multi", "list")["runs"][0]
    until(lambda: panes(home, run) == ["1-a: a", "2-b: b"])
    terminal.press("C-c")
    terminal.shows("tfx cancel")
    terminal.type(f"clear; {TFX} multi attach")
    until(lambda: terminal.shows("q leaves").count("codex starts job") == 2)
    terminal.press("C-c", "q")
    terminal.shows("1-a  codex  running")
    assert len(panes(home, run)) == 2

    assert tfx("multi", "send", "1", "use tabs; #{x}")["worker"] == "1-a"
    assert "1-a, 2-b" in tfx("multi", "send", run["id"], "nobody", "hi")["error"]["fix"]
    assert [worker["status"] for worker in tfx("multi", "stop", "2-b")["workers"]] == ["running", "stopped"]
    a.set()
    assert tfx("wait")["status"] == "partial"
    assert any("use tabs; #{x}" in request.prompt for request in models.codex.requests)
    assert [worker["status"] for worker in index_of(home, run)["workers"]] == ["completed", "failed"]
    assert not panes(home, run)

    tfx("resume", "--async")
    until(lambda: len(panes(home, run)) == 2 and not index_of(home, run)["completed"])
    b.set()
    assert tfx("wait")["status"] == "done"
    assert [worker["status"] for worker in index_of(home, run)["workers"]] == ["completed"] * 2
    assert not panes(home, run)


def test_each_worker_has_a_row_in_claude_agents_that_ends_as_it_does(tfx, home, models):
    a, _ = held(models, "a"), held(models, "b")
    tfx("multi", *PAIR, "--async", env=IN_CLAUDE_CODE)
    first = until(lambda: len(found := rows(home)) == 2 and found["worker-1"])
    until(lambda: "codex starts job" in home.run("claude", "logs", first["id"]).stdout)
    tfx("multi", "stop", "2")
    a.set()
    until(
        lambda: {name: row["state"] for name, row in rows(home).items()} == {"worker-1": "done", "worker-2": "failed"}
    )
    home.run("claude", "daemon", "stop", "--any")


@pytest.mark.parametrize(
    ("flags", "env", "calls"), [((), IN_CLAUDE_CODE, 1), (("--no-native-bridge-ui",), IN_CLAUDE_CODE, 0), ((), {}, 0)]
)
@pytest.mark.extended
def test_views_that_fail_or_are_not_wanted_leave_the_run_alone(tfx, home, models, flags, env, calls):
    home.stand_in("claude", "raise SystemExit('not trusted')")
    home.stand_in("tmux", "raise SystemExit('no server for you')")
    (home.root / "tmp/tfx-headless").symlink_to(home.path)
    a = held(models, "a")
    log = Path(tfx("multi", *PAIR, *flags, "--async", env=env)["log_path"])
    until(lambda: log.read_text().count("going on without") > calls)
    a.set()
    assert tfx("wait")["status"] == "done"
    assert log.read_text().count("not trusted") == calls
    assert Path(tfx("multi", "status")["index_path"]).parent == log.parent
    assert not list(home.path.glob("*.results.json"))


def test_the_views_end_with_a_supervisor_that_is_killed(tfx, home, models):
    models.codex.answers(Hang())
    run = tfx("multi", *PAIR, "--async")
    until(lambda: len(panes(home, run)) == 2 and len(models.codex.requests) == 2)
    os.kill(run["pid"], signal.SIGKILL)
    until(lambda: not home.processes())
    assert [worker["sessionDead"] for worker in index_of(home, run)["workers"]] == [True, True]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ((), "empty"),
        (("status",), "no team"),
        (("kill",), "no `tfx multi kill`"),
        (("--typed", "stop abc234"), "reads as a command"),
        (("build it", "--acess", "read"), "--acess"),
        (("build it", "--dashboard"), "--dashboard"),
        (("--assign", "build it"), "names no CLI"),
        (("build it", "--async", "--timeout", "0"), "does not wait"),
    ],
)
def test_misuse_starts_nothing(tfx, models, words, complaint):
    refused = tfx("multi", *words)
    assert refused.exit_code == 2 and complaint in refused["error"]["message"]
    assert not models.codex.requests


def test_a_run_that_only_has_a_worktree_is_no_team(tmp_path):
    def run(flow, worktrees):
        request = Request(flow, "task", str(tmp_path), "executor", "write", worktrees=worktrees)
        with supervisor.new_run(request, tmp_path) as record:
            return record.id

    teams = {run(flow, WorktreeSettings()) for flow in ("team", "race", "deep")}
    others = [run("deep", None), *(run(flow, WorktreeSettings()) for flow in ("branch", "queue", "review", "merge"))]

    assert {record.id for record in control.teams(tmp_path)} == teams
    assert control.find_team(None, tmp_path).id in teams
    with pytest.raises(Misuse, match="has no team"):
        control.find_team(others[1], tmp_path)
