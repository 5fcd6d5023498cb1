"""A user's first hour in the real Claude Code, who never opens a second terminal."""

import contextlib
import json
import re
import threading

from rig.home import until
from rig.host import install_plugin, last_tool_result, open_tui, printed_json
from rig.replies import Call, Hang, Shell, Write
from rig.tfx import BROKEN, CHECK, FIXED, fix

TASK = f"tfx auto --json --check '{CHECK}' - <<'TFX_TASK'\nfix add\nTFX_TASK"


def status_of_the_run(request):
    return f"The run is {printed_json(last_tool_result(request))['status']}."


def ask(claude, models, prompt, *replies):
    """Claude Code also asks for a title, in a request that offers no tools."""
    left = list(replies)

    def reply(request):
        due = (left.pop(0) if len(left) > 1 else left[0]) if request.body.get("tools") else "A title"
        return due(request) if callable(due) else due

    models.claude.answers(reply)
    claude.type(prompt)


def once(gate, reply):
    return lambda _: gate.wait(90) and reply


def status_line_with(claude, home, text):
    """A Claude Code that has only just started can miss a change of its settings, so that change is repeated."""
    settings = home.path / ".claude/settings.json"
    for _ in range(3):
        with contextlib.suppress(AssertionError):
            return claude.shows(text, seconds=15)
        settings.write_text(settings.read_text() + "\n")
    return claude.shows(text)


def test_install_progress_esc_a_background_run_and_undo(tfx, home, models):
    calc, has_seen_progress, has_gone_idle = home.repo / "calc.py", threading.Event(), threading.Event()
    install_plugin(home)
    claude = open_tui(home, "--allowedTools", "Bash(tfx *)", lines=120)
    claude.shows("Type /tfx-setup")
    ask(claude, models, "set it up", Shell("tfx setup --yes"), "It is set up.")
    claude.shows("It is set up.")

    wrong = Write(str(calc), "def add(a, b):\n    return a * b\n")
    models.codex.answers(wrong, "Done.", Shell("ls calc.py"), once(has_seen_progress, fix(home)), "Fixed.")
    ask(claude, models, "first task", Shell(TASK), status_of_the_run)
    screen = status_line_with(claude, home, "attempt 2/3 · running")
    assert re.search(r"▸ codex \d:\d\d · attempt 2/\d · running .?ls calc.py", screen)
    claude.press("C-o")  # The usual view folds a command's output away.
    assert re.search(r"\d:\d\d codex: running .?ls calc.py", claude.shows("codex: running"))
    claude.press("C-o")
    has_seen_progress.set()
    claude.shows("The run is done.")
    claude.shows("✓ done · proof: fixed")

    calc.write_text(BROKEN)
    models.codex.answers(Shell("ls test_calc.py"), Hang())
    ask(claude, models, "second task", Shell(TASK), "Never said.")
    claude.shows("ls test_calc.py")
    claude.press("Escape")
    claude.shows("✗ cancelled")

    models.codex.answers(once(has_gone_idle, fix(home)), "Fixed.")
    woken = lambda request: "Woken: " + re.findall(r"has ended as .*?\)", request.text)[-1]  # noqa: E731
    ask(claude, models, "resume it", Shell("tfx resume --async --json"), "It is under way.", Hang(), woken)
    claude.shows("It is under way.")
    claude.type("meanwhile, think")
    until(lambda: "meanwhile, think" in models.claude.requests[-1].prompt)
    claude.press("Escape")
    has_gone_idle.set()
    claude.shows("Woken: has ended as done (proof: fixed)")
    assert "changed: calc.py" in models.claude.requests[-1].text
    assert calc.read_text() == FIXED

    ask(claude, models, "/tfx undo", Shell("tfx undo --json"), "It is undone.")
    claude.shows("It is undone.")
    assert calc.read_text() == BROKEN
    assert not (home.state / "hook-errors.log").exists()


def test_with_claudes_sandbox_on_the_setting_is_named_and_then_the_task_runs(tfx, home, models):
    home.write(".claude/settings.json", json.dumps({"sandbox": {"enabled": True, "excludedCommands": ["docker *"]}}))
    install_plugin(home)
    models.codex.answers(fix(home), "Fixed.")
    claude = open_tui(home, "--allowedTools", "Bash(tfx *)", lines=120)
    claude.shows("sandbox.excludedCommands")

    ask(claude, models, "first try", Shell(TASK), "It was refused.")
    claude.shows("It was refused.")
    assert "sandbox.excludedCommands" in printed_json(last_tool_result(models.claude.requests[-1]))["error"]["fix"]

    outside = Call("Bash", {"command": "tfx setup --yes", "dangerouslyDisableSandbox": True})
    ask(claude, models, "set it up", outside, "It is set up.")
    claude.shows("It is set up.")
    ask(claude, models, "second try", Shell(TASK), status_of_the_run)
    claude.shows("The run is done.")
    assert (home.repo / "calc.py").read_text() == FIXED
    assert json.loads((home.path / ".claude/settings.json").read_text())["sandbox"]["excludedCommands"] == [
        "docker *", "tfx *",
    ]  # fmt: skip


def test_plan_mode_starts_no_run_that_writes(tfx, home, models):
    install_plugin(home)
    models.codex.answers(fix(home), "Fixed.")

    def attempt(mode):
        models.claude.answers(Shell(TASK), last_tool_result)
        flags = ("--allowedTools", "Bash(tfx *)", "--permission-mode", mode)
        return printed_json(home.run("claude", "-p", *flags, stdin="fix it").stdout)

    assert "plan mode" in attempt("plan")["error"]["message"]
    assert not models.codex.requests
    assert attempt("default")["status"] == "done"
