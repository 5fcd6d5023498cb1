"""What vendors answer to real plans, through the real CLIs."""

import time

import pytest

from rig import claude_account, codex_account
from rig.replies import Refuse

LATER = int(time.time()) + 4 * 86400


def unified(values):
    return {f"anthropic-ratelimit-unified-{name}": value for name, value in values.items()}


def claude_error(status, kind, message, headers=None):
    return Refuse(status, {"type": "error", "error": {"type": kind, "message": message}}, headers or {})


def gemini_error(message):
    return Refuse(429, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message}})


def refusing(name, refusal):
    return lambda request: refusal if name in request.body.get("model", request.path) else "Done."


@pytest.mark.parametrize(
    ("model", "claim", "flags"),
    [
        ("opus", "seven_day_opus", ["--role", "debugger"]),
        ("fable", "seven_day_overage_included", ["--retry", "auto-escalate", "--check", "true"]),
    ],
)
def test_a_weekly_limit_of_one_claude_model_leaves_the_others(tfx, home, models, model, claim, flags):
    claude_account.sign_in(home)
    headers = unified({"status": "rejected", "representative-claim": claim, "reset": LATER})
    models.claude.answers(refusing(model, claude_error(429, "rate_limit_error", "Rate limited", headers)))
    home.uninstall("codex", "gemini")

    run = tfx("auto", "fix it", "--cli", "claude", *flags)

    assert run.jobs("outcome")[:2] == ["quota", "ok"] and run.noticed("on claude is at its limit")
    (lane,) = tfx("usage")["lanes"]
    assert lane["limited_until"] is None and model in lane["refused_models"][0]["model"]
    assert tfx("auto", "fix it").jobs("lane", "outcome") == [("claude", "ok")]


def test_a_limit_of_one_codex_model_leaves_the_others(tfx, home, models):
    codex_account.sign_in(home)
    limit = codex_account.usage_limit(LATER)
    headers = {"x-codex-active-limit": "codex_sol", "x-codex-sol-limit-name": "gpt-6.1-sol"}
    headers |= {"x-codex-sol-primary-used-percent": 100, "x-codex-sol-primary-window-minutes": 10080}
    models.codex.answers(refusing("sol", Refuse(429, limit.body, headers)))

    assert tfx("auto", "fix it").jobs("model", "outcome") == [("gpt-6.1-sol", "quota"), ("gpt-6-luna", "ok")]

    (lane,) = tfx("usage")["lanes"]
    assert (lane["limited_until"], lane["windows"]) == (None, [])
    assert tfx("route", "debug it")["model"] == "gpt-6-astra"


CREDITS = {
    "codex": {
        "x-codex-primary-used-percent": 100, "x-codex-primary-window-minutes": 300, "x-codex-primary-reset-at": LATER,
        "x-codex-credits-has-credits": "true", "x-codex-credits-unlimited": "false", "x-codex-credits-balance": 50,
    },
    "claude": unified({
        "status": "rejected", "representative-claim": "seven_day", "reset": LATER, "overage-status": "allowed",
        "7d-utilization": 1.0, "7d-reset": LATER,
    }),
}  # fmt: skip


@pytest.mark.parametrize(("lane", "account"), [("codex", codex_account), ("claude", claude_account)])
@pytest.mark.extended
def test_a_spent_allowance_with_credits_still_works(tfx, home, models, lane, account):
    account.sign_in(home)
    home.uninstall(*{"codex", "claude", "gemini"} - {lane})
    models[lane].headers = CREDITS[lane]
    for _ in range(2):
        run = tfx("auto", "fix it")
        assert run.jobs("lane", "outcome") == [(lane, "ok")] and run.noticed("credits")
    assert tfx("usage")["lanes"][0]["limited_until"] is None


def test_a_model_that_a_chatgpt_plan_lacks_is_replaced_remembered_and_found_by_the_probe(tfx, home, models):
    codex_account.sign_in(home)
    home.uninstall("claude", "gemini")
    detail = "The 'gpt-6.1-sol' model is not supported when using Codex with a ChatGPT account."
    models.codex.answers(refusing("sol", Refuse(400, {"detail": detail})))

    run = tfx("auto", "fix it")

    assert run.jobs("model", "outcome") == [("gpt-6.1-sol", "unavailable"), ("gpt-6-luna", "ok")]
    assert run.noticed("gpt-6.1-sol is not available on codex; used codex with gpt-6-luna")
    assert tfx("auto", "fix it").jobs("model") == ["gpt-6-luna"]
    probes = [found for found in tfx("doctor", "--probe")["findings"] if found["subject"] == "codex probe"]
    assert sorted(found["level"] for found in probes) == ["ok", "ok", "warning"]


@pytest.mark.parametrize(
    ("lane", "refusal", "outcome"),
    [
        ("claude", claude_error(403, "permission_error", "This key may not use that resource."), "auth"),
        (
            "claude",
            claude_error(400, "invalid_request_error", "You have reached your specified API usage limits."),
            "billing",
        ),
        ("gemini", gemini_error("Your project has exceeded its monthly spending cap."), "billing"),
    ],
)
@pytest.mark.extended
def test_a_refusal_of_the_account_is_not_tried_again(tfx, models, lane, refusal, outcome):
    models[lane].answers(refusal)
    assert tfx("auto", "fix it", "--cli", lane).jobs("outcome") == [outcome]


@pytest.mark.extended
def test_a_free_gemini_key_gets_flash(tfx, models):
    message = (
        "You exceeded your current quota.\n* Quota exceeded for metric: "
        "generativelanguage.googleapis.com/generate_content_free_tier_requests, limit: 0, model: gemini-pro"
    )
    models.gemini.answers(refusing("-pro", gemini_error(message)))

    run = tfx("auto", "fix it", "--cli", "gemini")

    assert run.jobs("outcome") == ["unavailable", "ok"] and "flash" in models.gemini.requests[-1].path
    assert tfx("auto", "fix it", "--cli", "gemini").jobs("outcome") == ["ok"]
