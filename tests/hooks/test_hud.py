"""The status line, `tfx hud`, and the figures behind them."""

import json
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.home import PROJECT, until
from rig.session import DAY, HOUR, hud, iso, rollout, status, token_count
from tfx_plugin.hooks import hud as status_line
from tfx_plugin.state import locks, paths, usage, watchlist

ROW = "c 5h 31% 2h05m · 1w 55% 3d04h · ctx 49% · $0.42"


def later(seconds):
    return mock.patch("time.time", return_value=time.time() + seconds)


def draw(payload, columns=120):
    return [re.sub("\x1b.*?m", "", row) for row in status_line.draw(payload, columns)]


def test_a_row_for_each_cli_in_use_and_each_running_run(tfx, home):
    rollout(home, token_count(12.4))
    usage.record_limit("gemini", time.time() + HOUR + 55)
    for run_id in ("alive1", "dead11"):
        paths.private_state_dir("runs", run_id)
        watchlist.put(
            run_id,
            title="고쳐\x1b[2J줘",
            status="running",
            session=None,
            started=time.time() - 7505,
            lanes=["codex"] * 2,
        )
    expected = [ROW, "x 5h 12% 1h00m", "g limit 1h00m", "▸ codex×2 2h05m · alive1 고쳐\\x1b[2J줘"]
    with locks.hold(watchlist.supervisor_lock("alive1")):
        assert hud(home, status()) == expected == tfx("hud", stdin=json.dumps(status()))["rows"]
        assert hud(home, status(), COLUMNS="30")[::3] == ["c 5h 31% · 1w 55%", "▸ codex×2 2h05m · alive1 …"]
        tfx.configure('[hud]\nhide = ["Codex", "gemini", "runs", "cost"]\n')
        assert tfx("hud", stdin=json.dumps(status()))["rows"] == [ROW.removesuffix(" · $0.42")]


@pytest.mark.parametrize(("percent", "colour"), [(49.9, 32), (50, 33), (79.9, 33), (80, 31)])
def test_yellow_from_50_and_red_from_80(percent, colour):
    assert f"5h \x1b[{colour}m{int(percent)}%" in status_line.draw(status(percent), 120)[0]


def test_a_reset_time_in_any_form_is_shown_and_junk_is_dropped():
    soon = time.time() + HOUR + 55
    forms = {
        "c 5h 31% 1h00m": (soon, soon * 1000, iso(soon)),
        "c 5h 31%": (None, "soon", float("nan"), -1, 0, [], 9e14),
    }
    for row, resets in forms.items():
        for reset in resets:
            assert draw({"rate_limits": {"five_hour": {"used_percentage": 31, "resets_at": reset}}}) == [row]


JUNK = st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.lists(st.none(), max_size=1)


@given(JUNK, JUNK, JUNK, JUNK, st.integers(1, 60))
def test_whatever_is_sent_the_row_fits_and_has_no_nan(percent, reset, context, cost, columns):
    payload = {
        "rate_limits": {"five_hour": {"used_percentage": percent, "resets_at": reset}, "seven_day": context},
        "context_window": {"used_percentage": context},
        "cost": {"total_cost_usd": cost},
    }
    for row in draw(payload, columns):
        assert len(row) <= columns and not re.search("nan|inf|None|-", row)


def test_width_is_counted_in_cells():
    assert [status_line.width(text) for text in ("한글", "\u1112\u1161\u11ab", "e\u0301", "🙂", "❤\ufe0f")] == [
        4,
        2,
        1,
        2,
        2,
    ]


def test_old_figures_show_their_age_and_an_idle_session_does_not_bring_them_back():
    idle, busy = status(31, "idle"), status(60, "busy")
    draw(idle)
    with later(HOUR + 5):
        assert draw(idle) == ["c 5h ~31% 1h05m · 1w ~55% 3d03h · 1h00m ago · ctx 49% · $0.42"]
        draw(busy)
        assert draw(idle)[0].startswith("c 5h 60% 1h05m · 1w 55%")
    with later(DAY):
        assert draw(idle)[0].startswith("c 1w ~55%")


@pytest.mark.parametrize(
    ("session", "shown", "age", "expected"),
    [("s1", True, 20, []), ("s1", False, 0, [ROW]), ("s1", True, 61, [ROW]), ("s2", True, 0, [ROW])],
)
def test_claudes_row_gives_way_only_to_a_band_that_is_really_shown(home, session, shown, age, expected):
    band = {"shown": shown, "at": (time.time() - age) * 1000}
    home.write(f".claude/cache/triflux/claude-band/{session}", json.dumps(band))
    assert draw(status()) == expected


def test_twenty_draws_at_once_start_no_process_and_open_no_socket(home):
    rollout(home, token_count(12))
    watched = f"""
import os, runpy, sys
ways_out = ("socket.", "subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn")
sys.addaudithook(lambda event, _: event.startswith(ways_out) and os._exit(9))
runpy.run_path({str(PROJECT / "hooks/hud.py")!r}, run_name="__main__")
"""
    payloads = [json.dumps(status(session=f"s{number}")) for number in range(20)]
    with ThreadPoolExecutor(20) as pool:
        drawn = pool.map(lambda text: home.run("python3", "-c", watched, stdin=text, env={"NO_COLOR": "1"}), payloads)
    assert {(done.returncode, done.stdout) for done in drawn} == {(0, f"{ROW}\nx 5h 12% 1h00m\n")}


def test_the_users_own_status_line_gets_the_same_input_and_cannot_hold_ours_up(tfx, home):
    home.write(paths.own_status_line(), json.dumps({"command": "cat; printf '\\n\\377'; exit 1"}))
    payload = status()
    assert hud(home, payload) == [json.dumps(payload), "\ufffd", ROW]

    home.write(paths.own_status_line(), json.dumps({"command": "echo mine; sleep 600 | cat"}))
    with mock.patch("tfx_plugin.hooks.hud.OWN_LINE_TIMEOUT_SECONDS", 1):
        assert status_line.answer(json.dumps(payload).encode()).startswith("mine\n\x1b[1mc ")
    assert tfx.leaves_no_process()


def test_a_hud_that_claude_code_stops_takes_the_users_status_line_with_it(tfx, home):
    started = home.root / "started"
    home.write(paths.own_status_line(), json.dumps({"command": f"read -r input; touch {started}; sleep 600"}))
    with subprocess.Popen(["python3", "-I", "-S", PROJECT / "hooks/hud.py"], stdin=subprocess.DEVNULL) as process:
        until(started.exists)
        process.terminate()
    assert tfx.leaves_no_process()


def test_codexs_figure_is_the_last_one_of_the_thread_that_spoke_last(home):
    resumed = rollout(home, token_count(10, age=500), day="2025/12/30")
    rollout(home, token_count(20, age=400) + token_count(30, age=300) + token_count(99, limit_id="spark") + '{"cut')
    rollout(home, '{"payload": {"output": {"used_percent": 77}, "rate_limits": null}}\n', name="local-model")
    assert usage.pressure("codex") == (30, None)

    line = token_count(100)
    resumed.write_text("x" * 1_000_000 + "\n" + line)
    os.utime(resumed, (0, time.time()))
    assert usage.pressure("codex") == (100, None)  # Credits may pay, so only the vendor can refuse.
    with later(2 * HOUR):
        assert usage.pressure("codex") == (None, None)


def test_a_limit_lasts_until_its_reset_or_a_short_while_or_a_job_that_works():
    reset = time.time() + DAY
    usage.record_limit("gemini", reset)
    usage.record_limit("antigravity", None)
    assert usage.pressure("antigravity")[1]
    with later(usage.LIMIT_WITHOUT_RESET + 1):
        assert [usage.pressure(lane) for lane in ("gemini", "antigravity")] == [(None, reset), (None, None)]
    usage.clear_limit("gemini")
    assert usage.pressure("gemini") == (None, None)


def test_a_cache_that_cannot_be_written_fails_nothing(home):
    home.write(".claude/cache", "a file in the way")
    rollout(home, token_count(40))
    usage.record_limit("codex", None)
    usage.clear_limit("codex")
    assert usage.pressure("codex") == (40, None)


def test_runs_that_need_input_are_listed_until_they_go_on_or_are_seen():
    for number in range(4):
        watchlist.put(f"r{number}", title="a task", status="needs_input", session=None, started=number, question="Why?")
    assert draw({}) == [*(f"? r{number} needs input · Why?" for number in (3, 2, 1)), "? 1 more waiting for you"]
    watchlist.put("r3", title="a task", status="done", session=None)
    watchlist.drop("r2")
    assert draw({}) == ["? r1 needs input · Why?", "? r0 needs input · Why?"]


@pytest.mark.parametrize(
    ("fields", "row"),
    [
        ({"status": "done", "proof": "fixed"}, "✓ done · proof: fixed"),
        ({"status": "done", "proof": "none"}, "✓ done · unverified"),
        ({"status": "done", "proof": "none", "check_failed": True}, "✗ done · the check fails"),
        ({"status": "stuck"}, "✗ stuck"),
    ],
)
def test_a_sessions_run_stays_for_a_while_after_its_end(monkeypatch, fields, row):
    monkeypatch.setenv("NO_COLOR", "1")
    watchlist.put("abcdef", title="a task", session="s1", **fields)
    watchlist.drop("abcdef")
    assert status_line.draw({"session_id": "s1"}, 120) == [f"{row} · abcdef a task"]
    assert status_line.draw({"session_id": "s2"}, 120) == []
    monkeypatch.setattr(watchlist, "RECENT_SECONDS", 0)
    assert status_line.draw({"session_id": "s1"}, 120) == []
