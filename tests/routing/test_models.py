"""A refusal of one model, with the vendor played in this process."""

import dataclasses
import time
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.runs import running
from tfx_plugin.config import settings
from tfx_plugin.hooks import hud
from tfx_plugin.routing.roles import AllAtLimit, Candidate, models_in_turn, role_table
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.job import new_job
from tfx_plugin.runs.records import Problem
from tfx_plugin.state import files, paths, usage

LATER = int(time.time()) + 7200
SOL, LUNA = "gpt-6.1-sol", "gpt-6-luna"


@pytest.fixture
def work(tfx, home, monkeypatch):
    """One step of a new run. Returns the models that were asked, and the run's notices."""
    monkeypatch.setattr(AvailableLanes, "billing", lambda *_: "api")

    def step(refusals, role="executor", lane=None):
        asked = []

        def vendor(run, available, request, candidate):
            asked.append(candidate.model or candidate.lane)
            outcome = refusals.get(asked[-1], "ok")
            job = dataclasses.replace(new_job(run, available, request, candidate), outcome=outcome)
            if outcome != "ok":
                job = dataclasses.replace(job, error=Problem("no", "ask"), only_model=True, resets_at=LATER)
            run.store.save_job(job)
            return job

        with running(home.repo) as run:
            ctx = RunContext(run, AvailableLanes(settings.load(home.repo)), vendor)
            ctx.work(job_request(ctx, "work", role, lane=lane, task="work"))
        return asked, " ".join(run.record.notices)

    return step


@pytest.mark.parametrize("lane", [None, "codex"])
@pytest.mark.parametrize(("outcome", "reason"), [("quota", "at its limit"), ("unavailable", "not available")])
def test_a_refused_model_gives_way_to_the_next_and_is_remembered(work, outcome, reason, lane):
    asked, notices = work({SOL: outcome}, lane=lane)
    assert asked == [SOL, LUNA] and reason in notices and f"used codex with {LUNA}" in notices
    asked, notices = work({}, lane=lane)
    assert asked == [LUNA] and reason in notices
    assert work({}, role="debugger") == (["gpt-6-astra"], "")
    with mock.patch("time.time", return_value=time.time() + usage.UNAVAILABLE_SECONDS + 1):
        assert work({}, lane=lane) == ([SOL], "")


def test_a_lane_with_no_model_left_gives_way_but_is_tried_again_if_it_is_the_last(work, home):
    assert work(dict.fromkeys([SOL, LUNA, "codex"], "unavailable"))[0] == [SOL, LUNA, "codex", "sonnet"]
    assert work({})[0] == ["sonnet"]
    home.uninstall("claude", "gemini")
    assert work({})[0] == [SOL]
    assert SOL not in usage.refused_models("codex")


def test_models_at_their_limits_can_be_waited_for_and_a_named_lane_is_still_tried(work, home):
    home.uninstall("codex", "claude")
    assert work({"pro": "quota", "flash": "quota"})[0] == ["pro", "flash"]
    with pytest.raises(AllAtLimit) as refusal:
        work({})
    assert refusal.value.until == LATER
    assert work({}, lane="gemini")[0] == ["pro"]


@pytest.mark.parametrize(
    "pin",
    [
        f'[lanes.codex]\nmodel = "{SOL}"',
        '[lanes.codex]\nprofile = "gpt61_sol_med"',
        '[roles.executor]\nlanes = ["codex:gpt61_sol_med", "claude"]',
    ],
)
def test_a_model_that_the_user_chose_is_not_replaced_within_its_lane(work, tfx, pin):
    tfx.configure(pin)
    assert work({SOL: "unavailable"})[0] == [SOL, "sonnet"]
    assert work({SOL: "unavailable"}, lane="codex")[0] == [SOL]


def test_a_full_window_changes_the_order_and_refuses_nothing(work, home):
    for lane, percent in (("codex", 100), ("claude", 97)):
        usage.record_windows(lane, usage.parse_windows([("5h", percent, LATER)], time.time()))
    assert work({})[0] == ["sonnet"]
    home.uninstall("claude", "gemini")
    assert work({})[0] == [SOL]


def test_usage_doctor_and_the_hud_name_the_model_and_leave_the_lane_open(work, tfx, monkeypatch):
    work({"opus": "quota", "sonnet": "unavailable"}, role="debugger", lane="claude")
    (lane,) = tfx("usage")["lanes"]
    assert lane["limited_until"] is None and [each["model"] for each in lane["refused_models"]] == ["opus", "sonnet"]
    shown = tfx.text("usage").stdout
    assert "opus is at its limit" in shown and "sonnet is not available" in shown
    monkeypatch.setenv("NO_COLOR", "1")
    assert hud.draw({}, 120)[0].startswith("c opus limit 1h")
    tfx.home.uninstall("codex", "claude", "gemini")
    assert "sonnet is not available on claude" in tfx.text("doctor").stdout


def test_every_model_has_others_to_give_way_to(tmp_path):
    current = settings.load(tmp_path)
    for cli, profiles in role_table().profiles.items():
        for name, profile in profiles.items():
            models = models_in_turn(Candidate(cli, name, profile.model, None, pinned=False), current)
            assert len({each.model for each in models}) == len(models) > 1


VALUES = st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.just(LATER)


@given(VALUES | st.dictionaries(st.sampled_from(["model", "outcome", "until"]), VALUES))
def test_a_damaged_record_of_refusals_is_read_safely(entry):
    files.write_json(f"{paths.cache_dir()}/models/codex.json", {"x": entry})
    assert all(time.time() < each.until < time.time() + 1e8 for each in usage.refused_models("codex").values())
