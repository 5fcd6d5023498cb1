"""--model, --effort and --file."""

import pytest

from rig.runs import running
from rig.tfx import CHECK, fix
from tfx_plugin import flows
from tfx_plugin.launch.start import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs import job
from tfx_plugin.state.errors import Misuse

PNG = b"\x89PNG\r\n\x1a\n"


def plan(home, flow="quick", **options):
    return plan_run(FlowChoice(flow), Options("fix add", **options), flows.load(flow).params(), home.repo)


def test_the_lane_follows_from_the_model(tfx, home):
    tfx.configure('[lanes.mine]\ncli = "codex"\nmodel = "qwen3:8b"')
    lanes = {"gpt-6-luna": "codex", "opus": "claude", "claude-opus-5-6": "claude", "flash": "gemini"}
    for model, lane in (lanes | {"qwen3:8b": "mine"}).items():
        first = plan(home, model=model).first_job.candidate
        assert (first.lane, first.model, first.pinned) == (lane, model, True)


def test_what_cannot_work_is_refused_before_any_job(tfx, home):
    contents = {"a.pdf": b"%PDF-1", "a.bin": b"\0", "a.png": b"text", "big.png": PNG + bytes(5_000_000), "empty": b""}
    for name, content in (contents | {"long": b"x" * 1_000_001}).items():
        (home.repo / name).write_bytes(content)
    cases = [
        ({"model": "llama"}, "cannot tell which lane"),
        ({"model": "--yolo", "cli": "gemini"}, "not a model's name"),
        ({"model": ""}, "not a model's name"),
        ({"model": "opus", "retry": "ladder"}, "chooses the models"),
        ({"model": "pro", "effort": "low"}, "no effect on gemini"),
        ({"model": "gpt-7", "dollars": 1}, "no known price"),
        ({"flow": "consensus", "dollars": 1}, "--budget has no effect"),
        ({"flow": "team", "retry": "ladder"}, "one worker"),
        ({"file": ["missing"]}, "cannot read"),
        ({"file": ["."]}, "cannot read"),
        ({"file": ["a.pdf"]}, "neither text nor an image"),
        ({"file": ["a.bin"]}, "neither text nor an image"),
        ({"file": ["a.png"]}, "not the kind of image"),
        ({"file": ["big.png"]}, "over 5 MB"),
        ({"file": ["long"]}, "over 1 MB"),
        ({"file": ["empty"]}, "is empty"),
        ({"file": ["calc.py"] * 21}, "over 20 files"),
    ]
    for options, message in cases:
        with pytest.raises(Misuse, match=message):
            plan(home, **options)


def test_the_flags_reach_the_model_and_win_over_a_profile_file(tfx, home, models):
    home.write(".codex/gpt61_sol_high.config.toml", 'model = "gpt-6-astra"\nmodel_reasoning_effort = "high"\n')
    home.write("spec.md", "Sums are $(exact).")
    models.codex.answers(fix(home), "Fixed.")

    def asked():
        body = models.codex.requests[-1].body
        return body["model"], body["reasoning"]["effort"]

    run = tfx("auto", "fix add", "--check", CHECK, "--model", "gpt-6-luna", "--effort", "low", "--file", "~/spec.md")
    assert run["verified"] and asked() == ("gpt-6-luna", "low")
    assert "Sums are $(exact)." in models.codex.requests[0].prompt
    tfx("reply", "explain it")
    assert asked() == ("gpt-6-luna", "low")
    tfx("auto", "why is it slow?", "--role", "executor", "--access", "read", "--effort", "low")
    assert asked() == ("gpt-6-astra", "low")


def test_a_run_keeps_its_own_copy_of_an_image(tfx, home):
    (shot := home.root / "shot.PNG").write_bytes(PNG)
    request = plan(home, file=[str(shot)]).draft.request
    with running(home.repo) as run:
        run.request = request
        copies = job._images(run)
        shot.unlink()
        assert job._images(run) == copies and [(copy.suffix, copy.read_bytes()) for copy in copies] == [(".png", PNG)]
