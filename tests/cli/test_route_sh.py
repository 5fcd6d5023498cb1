import re
import time

import pytest

from rig import faulty
from rig.codex_account import usage_limit
from rig.home import PROJECT
from rig.replies import Hang


@pytest.fixture
def route(tfx, home):
    script = home.bin / "tfx-route.sh"
    script.symlink_to(PROJECT / "bin/tfx-route.sh")
    return lambda *args, **options: home.run(script, *args, **options)


def test_a_result_has_the_originals_markers(route, home, models):
    models.codex.answers("All done.")
    context = home.write("context.txt", "a" * 32768 + "OVER")
    done = route("executor", "--async is the topic", "implement", "600", context)
    header, body = done.stdout.split("=== OUTPUT ===\n")
    assert header.startswith("=== TFX-ROUTE RESULT ===\nagent: executor\ncli: codex\n")
    assert "\nstatus: success\n" in header and (body, done.returncode) == ("All done.\n", 0)
    assert f"--async is the topic\n\n<prior_context>\n{'a' * 32768}\n</" in models.codex.requests[0].prompt


def test_a_job_in_the_background(route, tfx, models):
    models.codex.answers(Hang())
    job = route("--async", "executor", "fix it").stdout.strip()
    assert re.fullmatch(r"\d+-\d+-\w+", job)
    assert route("--job-wait", job, "1").stdout == "still_running elapsed=1s\n"
    assert re.fullmatch(r"running elapsed=\d+s output=\d+B\n|starting\n", route("--job-status", job).stdout)
    assert route("--job-result", job).stdout == "error: job still running\n"
    tfx("cancel")
    assert route("--job-wait", job).stdout == "failed (exit=1)\n"
    assert "=== PARTIAL OUTPUT ===" in route("--job-result", job).stdout


def test_a_question_ends_a_polling_script_and_is_named_in_the_result(route, models):
    models.codex.answers("NEEDS INPUT: which one?")
    job = route("--async", "executor", "fix it").stdout.strip()
    assert route("--job-wait", job).stdout == "failed (exit=4)\n"
    result = route("--job-result", job)
    assert result.returncode == 4 and "\nstatus: needs_input\n" in result.stdout and "tfx reply" in result.stdout


def test_the_originals_exit_codes(route, home):
    assert route("executor").returncode == 64
    assert route("juggler", "fix it").returncode == 1
    assert route("--job-status", "1-2-nosuch").stdout == "error: job not found\n"
    assert route("codex", "fix it", env={"TFX_DISABLE_CODEX": "1"}).returncode == 78
    faulty.codex(home, "pass")
    assert route("executor", "fix it").returncode == 68
    faulty.codex(home, "time.sleep(600)")
    assert route("executor", "fix it", "auto", "1", env={"TFX_TIMEOUT_MODE": "wallclock"}).returncode == 124


def test_variables_keep_a_job_on_its_lane(route, models):
    models.codex.answers(usage_limit(time.time() + 3600))
    assert route("executor", "fix it", env={"TFX_QUOTA_REROUTE": "0"}).returncode == 1
    assert "cli: codex" in route("verifier", "is it so?", env={"TFX_VERIFIER_OVERRIDE": "codex"}).stdout
    assert models.claude.requests == []


@pytest.mark.parametrize(
    "words",
    [
        ("executor", "fix it", "--cli", "claude"),
        ("executor", "fix it", "--check", "false"),
        ("executor", "fix it", "auto", "soon"),
        ("gemini", "exec", "fix it"),
    ],
)
def test_an_argument_that_would_do_nothing_is_misuse(route, tfx, words):
    assert route(*words).returncode == 64
    assert tfx("status")["runs"] == []
