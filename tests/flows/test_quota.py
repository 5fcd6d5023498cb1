import time

from rig import claude_account, codex_account
from rig.home import until
from rig.replies import Refuse, Write
from rig.tfx import CHECK, fix
from tfx_plugin.state import usage
from tfx_plugin.state.usage import parse_windows

LATER = int(time.time()) + 7200


def test_codex_at_its_limit_finishes_on_claude_and_is_then_skipped(tfx, home, models):
    models.codex.answers(Write("half.txt", "half\n"), codex_account.usage_limit(LATER))
    models.claude.answers(fix(home), "Finished.")

    run = tfx("auto", "fix it", "--check", CHECK, "--retry", "0")

    assert (run["status"], run["verified"], run["changed"]) == ("done", True, ["calc.py", "half.txt"])
    assert run.jobs("lane", "outcome") == [("codex", "quota"), ("claude", "ok")]
    assert run.noticed("codex is at its limit until") and "was interrupted" in models.claude.requests[0].prompt
    assert tfx("auto", "fix more").jobs("lane") == ["claude"]
    home.uninstall("claude", "gemini")
    assert tfx("auto", "fix more").exit_code == 78


def test_a_limit_never_moves_a_subscriber_to_metered_billing_or_waits_unasked(tfx, home, models):
    codex_account.sign_in(home)
    models.codex.answers(codex_account.usage_limit(LATER))
    run = tfx("auto", "fix it")
    assert (run["status"], run.jobs("lane", "outcome")) == ("failed", [("codex", "quota")])
    assert models.claude.requests == models.gemini.requests == []
    assert tfx("auto", "fix it").exit_code == 78

    models.codex.answers("Back.")
    assert tfx("resume", run["id"])["status"] == "done"


def test_of_two_limited_runs_the_older_resumes_its_own_conversation(tfx, home, models):
    models.codex.answers(Write("first.txt", "1\n"), codex_account.usage_limit(LATER))
    older, _ = (tfx("auto", f"fix the {which} thing", "--cli", "codex") for which in ("first", "second"))
    assert older.jobs("lane", "outcome") == [("codex", "quota")]
    models.codex.answers("Finished.")

    run = tfx("resume", older["id"])

    assert (run["id"], run["status"], run["changed"]) == (older["id"], "done", ["first.txt"])
    assert "first.txt" in models.codex.requests[-1].text and "second thing" not in models.codex.requests[-1].text


def test_a_strained_lane_drops_one_place(tfx):
    usage.record_windows("codex", parse_windows([("5h", 96, LATER)], time.time()))
    assert tfx("route", "fix it")["lane"] == "claude"
    assert tfx("route", "fix it", "--cli", "codex")["lane"] == "codex"
    usage.record_windows("claude", parse_windows([("5h", 97, LATER)], time.time()))
    assert tfx("route", "fix it")["lane"] == "codex"


def test_waiting_for_quota_costs_no_attempt(tfx, home, models):
    claude_account.sign_in(home)
    models.claude.answers(lambda _: claude_account.usage_limit(int(time.time()) + 4), fix(home), "Fixed.")
    run = tfx("auto", "fix it", "--cli", "claude", "--wait-for-quota", "--retry", "0", "--check", CHECK)
    assert (run["verified"], run.jobs("outcome")) == (True, ["quota", "ok"])


def test_a_parked_run_frees_the_tree_and_can_be_cancelled(tfx, models):
    models.codex.answers(codex_account.usage_limit(LATER))
    models.claude.answers(Write(str(tfx.home.repo / "other.txt"), "x"), "Done.")
    parked = tfx("auto", "fix it", "--cli", "codex", "--wait-for-quota", "--async")["id"]
    until(lambda: tfx("status", parked)["status"] == "parked")
    assert tfx("auto", "fix another", "--cli", "claude")["status"] == "done"
    cancelled = tfx("cancel", parked)
    assert (cancelled["status"], cancelled["changed"]) == ("cancelled", [])
    assert tfx.leaves_no_process()


def test_an_overload_is_tried_again_on_the_same_lane(tfx, models):
    models.codex.answers(Refuse(500), "Done.")
    assert tfx("auto", "fix it").jobs("lane", "outcome") == [("codex", "overloaded"), ("codex", "ok")]


def test_a_lane_without_credit_is_left_for_the_rest_of_the_run(tfx, home, models):
    models.codex.answers(Refuse(429, {"error": {"type": "insufficient_quota", "code": "insufficient_quota"}}))
    models.claude.answers("Nothing yet.", fix(home), "Fixed.")
    run = tfx("auto", "fix it", "--check", CHECK)
    assert run.jobs("lane", "outcome") == [("codex", "billing"), ("claude", "ok"), ("claude", "ok")]
    assert run.noticed("codex has no credit")


def test_a_signed_out_lane_is_passed_over_with_the_way_to_sign_in(tfx, home):
    (home.path / ".codex/config.toml").unlink()
    run = tfx("auto", "fix it")
    assert run.jobs("lane", "outcome") == [("codex", "auth"), ("claude", "ok")]
    assert run.noticed("codex login")
