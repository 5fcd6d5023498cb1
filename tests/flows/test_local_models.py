import json
from pathlib import Path

import pytest

from rig.codex_account import sign_in
from rig.tfx import approval
from tfx_plugin.config import settings
from tfx_plugin.runs.available_lanes import AvailableLanes

PROFILE = ".codex/local.config.toml"
LANE = '[lanes.local]\ncli = "codex"\nprofile = "local"\n'
RALPH = ("auto", "fix add", "--cli", "codex", "--retry", "ralph", "--max-iterations", "1")
# As SmolLM2-135M answered when its server enforced the schema.
ECHO = json.dumps({"approve": True, "reasons": "the evidence; if you do not approve, what to change"})


def profile(url, model="smollm2", more=""):
    provider = f'[model_providers.llama]\nname = "llama"\nbase_url = "{url}/v1"\n{more}'
    return f'model = "{model}"\nmodel_provider = "llama"\n{provider}'


@pytest.mark.parametrize(
    ("url", "model", "provider", "lane", "is_local"),
    [
        ("http://localhost:8080", "gpt-oss:20b", "", "", True),
        ("http://localhost:8080", "gpt-6.1-sol", "", "", False),
        ("http://localhost:8080", "qwen", 'env_key = "KEY"', "", False),
        ("http://localhost:8080", "qwen", "", "local = false", False),
        ("http://box.invalid", "qwen", "", "", False),
        ("http://box.invalid", "qwen", "", "local = true", True),
        ("http://[", "qwen", "", "", False),
    ],
)
def test_a_local_model_is_told_from_a_proxy(tmp_path, url, model, provider, lane, is_local):
    for name, text in {PROFILE: profile(url, model, provider), ".config/triflux/config.toml": LANE + lane}.items():
        (path := Path.home() / name).parent.mkdir(parents=True)
        path.write_text(text)
    assert AvailableLanes(settings.load(tmp_path)).is_local("local") is is_local


def test_a_local_fallback_is_not_held_back_as_metered(tfx, home, models):
    sign_in(home)
    home.write(PROFILE, profile(models.url))
    tfx.configure(LANE + '[roles.executor]\nlanes = ["gemini", "local"]')
    home.uninstall("gemini", "claude")
    assert AvailableLanes(settings.load(home.repo)).pick("executor", None).candidate.lane == "local"


def test_an_untrusted_local_model_neither_approves_nor_votes(tfx, home, models):
    home.write(PROFILE, profile(models.url))
    tfx.configure(LANE + '[roles.verifier]\nlanes = ["local"]')
    models.codex.answers(approval())
    ralph = tfx(*RALPH)
    assert ralph.jobs("lane") == ["codex", "codex"]
    assert ralph.noticed("local was not asked as verifier")

    home.write(home.repo / "calc.py", "nonsense\n")
    review = tfx("review", "--deep", "--lanes", "local")
    assert (review["status"], review["jobs"]) == ("failed", [])
    assert "trusted = true" in review["error"]["fix"]


def test_an_approval_that_repeats_the_schema_is_no_verdict(tfx, home, models):
    home.write(PROFILE, profile(models.url))
    tfx.configure(LANE + 'trusted = true\n[roles.verifier]\nlanes = ["local"]')
    models.codex.answers(ECHO)
    run = tfx(*RALPH)
    assert (run["status"], run.jobs("lane")) == ("partial", ["codex", "local", "local"])
    assert "repeats the schema's words" in run["error"]["message"]


@pytest.mark.extended
def test_a_local_models_work_is_not_openais(tfx, home, models):
    home.write(PROFILE, profile(models.url))
    tfx.configure(LANE + "trusted = true")

    def edit(_):
        home.write(home.repo / "calc.py", "pass\n")
        return "Done."

    models.codex.answers(edit, '{"findings": []}')
    assert tfx("auto", "fix add", "--cli", "local")["changed"] == ["calc.py"]
    assert [tfx("review", "--cli", lane)["verdict"] for lane in ("local", "codex")] == ["incomplete", "approve"]
