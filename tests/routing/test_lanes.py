import sys

import pytest

from rig import agy, claude_account, codex_account
from tfx_plugin.config import settings
from tfx_plugin.flows import NoParams
from tfx_plugin.lanes import gemini
from tfx_plugin.launch.explain import explain
from tfx_plugin.launch.start import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice


def test_the_built_in_profile_reaches_the_wire_until_the_user_has_their_own(tfx, home, models):
    def sent():
        run = tfx("auto", "fix it")
        body = models.codex.requests[-1].body
        assert run.jobs("model", "effort") == [(body["model"], body["reasoning"]["effort"])]
        return run.jobs("model", "effort")[0]

    assert sent() == ("gpt-6.1-sol", "high")
    home.write(".codex/gpt61_sol_high.config.toml", 'model = "gpt-6.2-sol"\nmodel_reasoning_effort = "low"\n')
    assert sent() == ("gpt-6.2-sol", "low")
    assert tfx("route", "fix it")["model"] == "gpt-6.2-sol"


@pytest.mark.parametrize(("role", "profile"), [("executor", "gpt6_astra_max"), ("deep-executor", "gpt6_astra_ultra")])
def test_ultra_is_for_the_deep_roles_only(tfx, role, profile):
    assert tfx("route", "do it", "--role", role, env={"TFX_CODEX_PROFILE": "ultra"})["profile"] == profile


def test_claude_alone_is_enough(tfx, home):
    home.uninstall("codex", "gemini")
    run = tfx("auto", "fix it")
    assert (run["status"], run.jobs("lane")) == ("done", ["claude"])
    assert run.noticed("codex is not installed; used claude")


def test_a_disabled_lane_is_passed_over_but_never_replaced_when_named(tfx, home):
    home.write(".config/triflux/machine-profile.env", "TFX_DISABLE_CODEX=1\n")
    assert tfx("route", "fix it")["lane"] == "claude"
    assert tfx("route", "fix it", env={"TFX_DISABLE_CODEX": ""})["lane"] == "codex"
    refusal = tfx("auto", "fix it", "--cli", "codex")
    assert refusal.exit_code == 78 and "machine-profile.env" in refusal["error"]["fix"]


def test_antigravity_waits_to_be_enabled_or_named_and_no_project_can_do_that(tfx, home):
    agy.install(home)
    assert tfx("route", "document the API")["lane"] == "codex"
    assert tfx("route", "document the API", "--cli", "agy")["lane"] == "antigravity"
    home.write(home.repo / ".triflux/config.toml", '[roles.writer]\nlanes = ["antigravity"]')
    assert tfx("route", "document the API").exit_code == 78
    tfx.configure("[lanes.antigravity]\nenabled = true")
    assert tfx("route", "document the API")["lane"] == "antigravity"


def test_a_subscriber_falls_back_to_a_metered_lane_only_once_it_is_enabled(tfx, home):
    codex_account.sign_in(home)
    home.uninstall("claude")
    roles = '[roles.executor]\nlanes = ["claude", "gemini", "codex"]\n'
    tfx.configure(roles)
    assert tfx("route", "fix it")["lane"] == "codex"
    home.write(home.repo / ".triflux/config.toml", '[roles.critic]\nlanes = ["gemini", "codex"]')
    assert tfx("route", "critique it")["lane"] == "codex"
    tfx.configure(roles + "[lanes.gemini]\nenabled = true")
    assert tfx("route", "fix it")["lane"] == "gemini"


@pytest.mark.parametrize(
    ("lane", "account", "variable", "header"),
    [
        ("codex", codex_account, "CODEX_API_KEY", "authorization"),
        ("claude", claude_account, "ANTHROPIC_API_KEY", "x-api-key"),
    ],
)
def test_an_inherited_key_displaces_a_subscription_only_when_configured(
    tfx, home, models, lane, account, variable, header
):
    def billed():
        run = tfx("auto", "fix it", "--cli", lane, env={variable: "made-up-inherited-key"})
        return run.jobs("billing"), "inherited" in models[lane].requests[-1].headers.get(header, "")

    account.sign_in(home)
    assert billed() == (["subscription"], False)
    tfx.configure(f"[lanes.{lane}]\nuse_api_key = true")
    assert billed() == (["api"], True)


def test_a_lane_of_the_users_own(tfx, home, models):
    home.write(".codex/tiny.config.toml", 'model = "gpt-6-luna"\n')
    tfx.configure('[lanes.local]\ncli = "codex"\nprofile = "tiny"\nenv = { MOCK_KEY = "its-own" }')
    assert tfx("auto", "fix it", "--cli", "local").jobs("lane", "model") == [("local", "gpt-6-luna")]
    assert models.codex.requests[0].headers["authorization"] == "Bearer its-own"


def test_a_dry_run_explains_and_starts_nothing(tfx, models):
    shown = tfx.text("auto", "review this", "--dry-run").stdout
    assert "code-reviewer: the request says 'review'" in shown
    assert (tfx("status")["runs"], models.codex.requests) == ([], [])


def test_a_new_cli_is_one_module_and_one_entry(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "tfx_plugin.lanes.newcomer", gemini)
    monkeypatch.setitem(settings.CLIS, "newcomer", "NEWCOMER_BIN")

    route = explain(plan_run(FlowChoice("quick"), Options("fix it", cli="newcomer"), NoParams(), home.repo))

    assert (route.lane, route.access, route.profile) == ("newcomer", "write", None)
