import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.replies import Write
from rig.tfx import CHECK, FIXED, approval, fix, rejection
from tfx_plugin.steps.retry import fingerprint

NOISY_CHECK = f'echo "took $RANDOM ms at 0x7f$RANDOM$RANDOM in /tmp/x$RANDOM/a"; {CHECK}'
EVER_DIFFERENT = "echo x >> count; wc -l < count; false"


@pytest.mark.extended
def test_ralph_goes_past_three_attempts_while_the_failure_changes(tfx, home, models):
    wrong = [reply for n in range(4) for reply in (Write("calc.py", f"raise SystemExit('fault {n}')\n"), "Try.")]
    models.codex.answers(*wrong, fix(home), "Fixed.")
    run = tfx("auto", "fix it", "--retry", "ralph", "--check", CHECK)
    assert (run["status"], run["verified"], len(run["jobs"])) == ("done", True, 5)


def test_ralph_is_stuck_after_three_failures_alike_but_for_their_noise(tfx):
    run = tfx("auto", "fix it", "--retry", "ralph", "--max-iterations", "0", "--check", NOISY_CHECK)
    assert (run["status"], len(run["jobs"]), run.exit_code) == ("stuck", 3, 1)


def test_ralph_keeps_to_its_limit(tfx):
    run = tfx("auto", "fix it", "--retry", "ralph", "--max-iterations", "4", "--check", EVER_DIFFERENT)
    assert (run["status"], len(run["jobs"])) == ("failed", 4)


@given(st.floats(0, 999), st.integers(2**16, 2**48), st.from_regex(r"[a-z0-9_]{8}", fullmatch=True), st.integers(1, 9))
def test_a_fingerprint_ignores_noise_and_nothing_else(seconds, address, temp, failed):
    def output(seconds, address, temp, failed):
        summary = f" {failed} failed in {seconds:.2f}s ".center(60, "=")
        return f"<Cart at {address:#x}> /tmp/tmp{temp}/db\nassert 4 == 5\n{summary}"

    assert fingerprint(output(seconds, address, temp, failed)) == fingerprint(output(1, 2**20, "abcdefgh", failed))
    assert fingerprint(output(seconds, address, temp, failed)) != fingerprint(output(seconds, address, temp, 10))


@pytest.mark.extended
def test_an_escalation_reaches_fable_with_what_was_tried(tfx, home, models):
    models.codex.answers("I renamed the variables.")
    models.claude.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix it", "--retry", "auto-escalate", "--check", CHECK)
    assert (run["status"], run["verified"]) == ("done", True)
    assert run.jobs("model", "effort") == [("gpt-6-astra", "max")] * 3 + [("claude-fable-5-2", "max")]
    assert "I renamed the variables." in models.claude.requests[0].prompt
    assert "add is wrong" in models.claude.requests[0].prompt
    assert run.noticed("escalated from gpt-6-astra to fable")


def test_a_projects_own_chain(tfx, home):
    steps = [{"cli": "Codex", "model": "gpt-6-luna"}, {"cli": "codex", "model": "gpt-6-astra", "profile": "max"}]
    home.write(home.repo / ".triflux/config/escalation-chain.json", "\ufeff" + json.dumps({"chain": steps}))
    run = tfx("auto", "fix it", "--retry", "auto-escalate", "--max-iterations", "1", "--check", CHECK)
    assert run.jobs("model") == ["gpt-6-luna", "gpt-6-astra"]
    assert run["status"] == "failed" and "used up" in run["error"]["message"]


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"chain": []}',
        '{"version": 2, "chain": [{"cli": "codex", "model": "m"}]}',
        '{"chain": [{"cli": "codex"}]}',
    ],
)
def test_a_broken_chain_is_refused_before_any_call(tfx, home, models, text):
    home.write(home.repo / ".triflux/config/escalation-chain.json", text)
    refusal = tfx("auto", "fix it", "--retry", "auto-escalate")
    assert refusal.exit_code == 2 and "escalation-chain.json" in refusal["error"]["message"]
    assert models.codex.requests == []


def test_without_a_check_another_vendor_gives_its_opinion(tfx, home, models):
    models.codex.answers("It is fine.", fix(home), "Fixed.")
    models.claude.answers(rejection("the sign is still wrong"), approval())
    run = tfx("auto", "fix it", "--retry", "ralph")
    assert (run["status"], run["verified"], run["answer"]) == ("done", None, "Fixed.")
    assert run.jobs("lane", "role") == [("codex", "executor"), ("claude", "verifier")] * 2
    assert run.noticed("opinion") and not run.noticed("not independent")
    assert "the sign is still wrong" in models.codex.requests[1].prompt
    assert "+    return a + b" in models.claude.requests[1].prompt


def test_a_lone_vendor_is_labelled_and_an_unreadable_verdict_is_no_approval(tfx, home, models):
    home.uninstall("claude", "gemini")
    models.codex.answers(approval(), when="role of verifier")
    assert tfx("auto", "fix it", "--retry", "ralph").noticed("not independent")
    models.codex.answers("Looks great, approve: true!", when="role of verifier")
    run = tfx("auto", "fix it", "--retry", "ralph")
    assert (run["status"], run.exit_code, run.jobs("role")) == ("partial", 3, ["executor", "verifier", "verifier"])


def test_qa_calls_a_model_only_while_the_check_fails(tfx, home, models):
    assert tfx("qa").exit_code == 2
    assert len(tfx("qa", "--check", CHECK)["jobs"]) == 3
    assert "add is wrong" in models.codex.requests[0].prompt
    home.write(home.repo / "calc.py", FIXED)
    passed = tfx("qa", "--check", CHECK)
    assert (passed["verified"], passed["jobs"]) == (True, [])
