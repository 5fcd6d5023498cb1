"""What a loud, sleeping or sociable child costs."""

import os
import time
import tracemalloc
from unittest import mock

from rig.runs import running
from tfx_plugin.config.settings import Limits, SandboxSettings
from tfx_plugin.runs import process
from tfx_plugin.runs.records import Check
from tfx_plugin.state import authorship, files


def check(home, command, keep_going=lambda: True, **limits):
    policy = process.sandbox_policy(SandboxSettings(access="full"), home.repo, home.repo)
    log = home.root / "check.log"
    owner = f"test{os.getpid()}.check"
    return process.run_in_sandbox(owner, Check(command, str(home.repo)), policy, log, Limits(**limits), keep_going, {})


def test_a_flood_is_cut_while_it_runs_and_keeps_both_ends(home, monkeypatch):
    for name in ("_LIVE_HEAD_BYTES", "_LIVE_SLACK_BYTES", "KEPT_LOG_BYTES"):
        monkeypatch.setattr(process, name, 1000)
    until_cut = f"until test $(wc -c < {home.root}/check.log) -le 2000; do sleep 0.01; done"

    assert check(home, f"echo first; seq 100000; {until_cut}; echo last", stall_seconds=20).passed

    log = (home.root / "check.log").read_bytes()
    assert log.startswith(b"first\n") and log.endswith(b"100000\nlast\n") and len(log) == 2000 + len(files.CUT)


def test_tests_are_read_from_a_log_before_its_middle_is_cut(home, monkeypatch):
    monkeypatch.setattr(process, "KEPT_LOG_BYTES", 100)
    go = r"printf '=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\nok  \texample/a\t0.1s\n'"

    result = check(home, f"seq 1000; {go}; seq 1000")

    assert list(files.read_json(result.tests_path)["tests"].values()) == ["passed"]
    assert "TestA" not in (home.root / "check.log").read_text()


def test_sleep_is_not_silence(home):
    polls = []

    def keep_going():
        polls.append(1)
        if len(polls) == 3:
            (home.repo / "awake").touch()
        return True

    with mock.patch.object(process, "time", wraps=time) as clock:
        clock.monotonic = lambda: time.monotonic() + 3600 * bool(polls)
        wait = "until test -e awake; do sleep 0.01; done"
        assert check(home, wait, keep_going, stall_seconds=60, ceiling_seconds=60).passed


def test_the_users_tmux_server_outlives_the_check_that_started_it_and_a_private_one_does_not(home):
    def keep_going():
        if (home.repo / "started").exists() and not (home.repo / "opened").exists():
            home.run("tmux", "new-session", "-d", "-s", "mine", "sleep 600")
            (home.repo / "opened").touch()
        return True

    start = "tmux new-session -d 'sleep 600'; tmux -L own new-session -d 'sleep 600'; touch started"
    assert check(home, f"{start}; until test -e opened; do sleep 0.01; done", keep_going).passed

    assert home.run("tmux", "has-session", "-t", "mine").returncode == 0
    assert "TFX_JOBS" not in home.run("tmux", "show-environment", "-g").stdout
    assert home.run("tmux", "-L", "own", "has-session").returncode == 1
    home.run("tmux", "kill-server")


def test_a_large_file_is_never_in_memory_whole_or_line_by_line(home):
    text = b"1,2\n" * 5_000_000
    tracemalloc.start()
    try:
        with running(home.repo) as run:
            (home.repo / "out.csv").write_bytes(text)
        authorship.note_edit("/out.csv", None, text, ["openai"], began=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert run.record.changed == ["out.csv"] and peak < 8_000_000
    assert authorship.authors("/out.csv", None, text) == {"openai"}
