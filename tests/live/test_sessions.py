"""The real terminal interfaces of Claude Code and Codex, in real tmux."""

import json
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig.home import until
from rig.live import TFX_LIVE, acting, echo_as, latest
from rig.replies import Call, Hang, Refuse, Shell
from rig.terminal import Terminal
from rig.tfx import Result
from tfx_plugin.live import messages
from tfx_plugin.live.messages import WaitPolicy, withdraw
from tfx_plugin.live.sessions import CLIS, find
from tfx_plugin.terminals.multiplexer import Multiplexer

AWKWARD = 'it\'s "$(touch pwned)"; #{pane_id} 한글\n/clear\n\x1b[201~word-2 @calc'


def press(home, session, *keys):
    """As the user who has attached."""
    tmux = shlex.split(session["attach"])[:-1]
    assert home.run(*tmux, "send-keys", *keys).returncode == 0


def status_of(tfx, name):
    return next((row["status"] for row in tfx("live", "list-sessions")["sessions"] if row["session"] == name), None)


def test_claude_and_codex_are_asked_over_each_transport_and_talk_to_each_other(tfx, home, models):
    models.claude.answers(echo_as("claude"))
    models.codex.answers(echo_as("codex"))
    assert tfx("live", "start", "--cli", "claude", "-s", "claude")["status"] == "idle"

    # Codex does not trust the folder yet, and Enter would accept its dialog.
    starting = ("live", "start", "--cli", "codex", "-s", "codex", "--role", "executor", "--brief", "word-1")
    codex = tfx(*starting)
    assert (codex.exit_code, codex["status"], codex["request"]["status"]) == (75, "waiting", "unsent")
    refused = tfx("live", "ask", "-s", "codex", "--transport", "tmux", "hello")
    assert (refused["status"], refused["waiting"]) == ("unsent", True)
    assert codex["attach"] in refused["error"]["fix"]
    assert "trusted" not in (home.path / ".codex/config.toml").read_text()
    press(home, codex, "Enter")
    until(lambda: status_of(tfx, "codex") == "idle")
    codex = tfx(*starting)
    assert (codex.exit_code, codex["notices"]) == (0, ["codex was open already"])
    assert tfx("live", "wait", "-s", "codex")["answer"] == "codex heard word-1"
    assert (codex["model"], "high") in {
        (request.body["model"], request.body["reasoning"]["effort"]) for request in models.codex.requests
    }

    models.claude.answers(acting(Call("Bash", {"command": "sleep 600", "run_in_background": True})))
    assert tfx("live", "ask", "-s", "claude", "leave a server running")["answer"] == "done"
    until(lambda: status_of(tfx, "claude") == "idle")
    models.claude.answers(echo_as("claude"))

    for name, transport in [("claude", "socket"), ("claude", "tmux"), ("codex", "app-server"), ("codex", "tmux")]:
        asked = tfx("live", "ask", "-s", name, "--transport", transport, "--from", "me", "-", stdin=AWKWARD)
        assert (asked["answer"], asked["transport"], asked["notices"]) == (f"{name} heard word-2", transport, [])
        heard = next(latest(request) for request in models[name].requests if asked["request_id"] in latest(request))
        assert "[from me]\n" + AWKWARD.replace("\x1b", "") in heard.replace("\x1b", "")
    assert not (home.repo / "pwned").exists()

    two_at_once_get_their_own_answers(tfx, models)
    two_rounds_are_relayed(home, models)
    codex_takes_a_message_after_an_interruption(tfx, home, models, codex)
    codex_is_left_at_its_approval_and_stopped_mid_turn(tfx, home, models, codex)


def two_at_once_get_their_own_answers(tfx, models):
    for name in ("claude", "codex"):
        models[name].answers(lambda request, name=name: time.sleep(0.5) or echo_as(name)(request))
    asks = [(name, f"word-{number}") for name in ("claude", "codex") for number in (3, 4)]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda ask: tfx("live", "ask", "-s", *ask)["answer"], asks)
    assert list(answers) == [f"{name} heard {word}" for name, word in asks]


def two_rounds_are_relayed(home, models):
    def counting(request):
        return f"word-{int(echo_as('')(request).rpartition('-')[2]) + 1}"

    models.claude.answers(counting)
    models.codex.answers(counting)
    sides = ("--session-a", "claude", "--session-b", "codex")
    held = Result(home.run(TFX_LIVE, "peer", *sides, "--seed", "word-10", "--rounds", "2", "--json"))
    assert (held.exit_code, held["status"], held["hops_completed"]) == (0, "complete", 4)
    turns = [(hop["session"], hop["answer"]) for hop in held["hops"]]
    assert turns == [("claude", "word-11"), ("codex", "word-12"), ("claude", "word-13"), ("codex", "word-14")]
    assert "word-14" in Path(held["transcript_path"]).read_text()
    assert json.loads(Path(held["status_path"]).read_text())["status"] == "complete"


def codex_takes_a_message_after_an_interruption(tfx, home, models, codex):
    models.codex.answers(Hang())
    assert tfx("live", "ask", "-s", "codex", "--no-wait", "word-20")["status"] == "delivered"
    (thread,) = CLIS["codex"].sessions()
    CLIS["codex"].send(thread, "second thoughts", "rash", None)
    assert [withdraw(thread, request_id) for request_id in ("other", "rash", "rash")] == [False, True, False]
    press(home, codex, "Escape")
    assert "interrupted" in tfx("live", "wait", "-s", "codex")["error"]["message"]

    models.codex.answers(echo_as("codex"))
    asked = tfx("live", "ask", "-s", "codex", "word-21")
    assert (asked["answer"], asked["transport"]) == ("codex heard word-21", "app-server")
    assert not any("second thoughts" in request.prompt for request in models.codex.requests)


def codex_is_left_at_its_approval_and_stopped_mid_turn(tfx, home, models, codex):
    models.codex.answers(Refuse(400, {"error": {"message": "no such luck"}}))
    failed = tfx("live", "ask", "--thread", "auto", "fail")
    assert (failed.exit_code, failed["status"]) == (1, "failed")
    assert "no such luck" in failed["error"]["message"]

    escape = {"cmd": "touch escaped", "sandbox_permissions": "require_escalated", "justification": "May I?"}
    models.codex.answers(acting(Call("exec_command", escape), then=Hang()))
    asked = tfx("live", "ask", "--thread", codex["id"], "go")
    assert (asked.exit_code, asked["status"], asked["waiting"]) == (75, "delivered", True)
    assert tfx("live", "stop", "-s", "codex").exit_code == 0
    assert tfx("live", "wait", "--request-id", asked["request_id"])["status"] == "failed"
    rollout = next((home.path / ".codex/sessions").rglob(f"*{codex['id']}.jsonl"))
    until(lambda: "turn_aborted" in rollout.read_text())
    assert not (home.repo / "escaped").exists()
    assert "no open" in tfx("live", "ask", "--thread", codex["id"], "anyone?")["error"]["message"]


@pytest.mark.extended
def test_a_session_that_the_user_started_is_found_and_treated_as_theirs(tfx, home, models, monkeypatch):
    models.claude.answers(echo_as("claude"))
    terminal = Terminal(home, "-c", home.repo, "claude", "--name", "mine", "--permission-mode", "default")
    until(lambda: status_of(tfx, "mine") == "idle")
    assert tfx("live", "stop", "-s", "mine").exit_code == 2

    once = ("live", "ask", "--request-id", "once", "word-1")
    assert [tfx(*once)["answer"], tfx(*once)["answer"]] == ["claude heard word-1"] * 2
    assert models.claude.requests[-1].prompt.count("req=once") == 1
    assert tfx("live", "ask", "--request-id", "once", "something else").exit_code == 2

    next((home.root / "run/cc-socks").glob("*.sock")).unlink()
    assert tfx("live", "ask", "--transport", "socket", "word-2")["status"] == "unsent"
    terminal.press("-l", "my draft")
    terminal.shows("my draft")
    assert "holds a draft" in tfx("live", "ask", "word-2")["error"]["message"]
    terminal.press("C-u")
    until(lambda: "my draft" not in terminal.screen())

    enters, keyboard = [], find("mine", None, home.repo).keyboard
    monkeypatch.setattr(Multiplexer, "press", lambda _, _pane, *keys: enters.append(keys))
    monkeypatch.setattr(messages, "_ARRIVAL_SECONDS", 1)
    dropped = messages.ask(find("mine", None, home.repo), messages.Message("lost"), WaitPolicy(30), wants_answer=False)
    assert (dropped.status, enters) == ("unknown", [("Enter",)]), "an Enter that is dropped is not sent again"
    until(lambda: terminal.press("C-u") or keyboard.draft() == "")

    models.claude.answers(acting(Shell("touch made")))
    asked = tfx("live", "ask", "word-3")
    assert (asked["transport"], asked["status"], asked["waiting"]) == ("tmux", "delivered", True)
    assert asked.noticed("its socket does not answer")
    assert tfx("live", "ask", "1")["status"] == "unsent"
    assert not (home.repo / "made").exists()
    terminal.press("Enter")
    until(lambda: status_of(tfx, "mine") == "idle")
    assert tfx("live", "wait")["answer"] == "done"

    models.claude.answers(Hang())
    assert tfx("live", "ask", "--no-wait", "word-4")["status"] == "delivered"
    assert tfx("live", "wait", "--timeout", "0").exit_code == 75
    for process in home.processes():
        process.kill()
    assert "ended before" in tfx("live", "wait", "-s", "mine")["error"]["message"]
    assert tfx("live", "list-sessions")["sessions"] == []


def test_bad_input_is_refused_with_a_next_step(tfx, home):
    for words, complaint in [
        (("live", "ask", "-s", "nobody", "hi"), "no open live session called nobody"),
        (("live", "wait", "--request-id", "../x"), "cannot be a request id"),
        (("live", "start", "--cli", "codex", "-s", "a;b"), "cannot be a session's name"),
        (("live", "peer", "--seed", " "), "empty"),
        (("live", "ask", "-s", "a", "--cwd", ".", "hi"), "--cwd has no effect with --session"),
        (("live", "ask", "--thread", "abcd", "-s", "a", "hi"), "--session has no effect with --thread"),
        (("live", "wait", "-s", "a", "--cwd", "."), "--cwd has no effect with --session"),
        (("live", "wait", "--request-id", "a", "--cli", "codex"), "--cli has no effect with --request-id"),
        (("live", "peer", "--seed", "a", "--session-a", "a", "--session-b", "b", "--cwd", "."), "--cwd has no effect"),
        (("auto", "fix it", "--mode", "live", "--access", "read"), "--access has no effect on a live run"),
        (("auto", "fix it", "--mode", "live", "--cli", "gemini"), "not gemini"),
    ]:
        refused = tfx(*words)
        assert (refused.exit_code, complaint in refused["error"]["message"]) == (2, True), refused
    without_tmux = tfx("live", "start", "--cli", "claude", env={"TFX_MULTIPLEXER_POLICY": "psmux"})
    assert "needs psmux" in without_tmux["error"]["message"]
    home.stand_in("claude", "raise SystemExit(1)")
    assert "ended as soon as it started" in tfx("live", "start", "--cli", "claude")["error"]["message"]
