"""Prices, the cap on a run, and what `tfx stats` and the ladder make of a repository's record."""

import dataclasses
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.replies import Write
from rig.runs import running
from rig.tfx import CHECK, fix
from tfx_plugin.cli.start import cost_text
from tfx_plugin.lanes import Tokens
from tfx_plugin.launch.ladder import by_record
from tfx_plugin.routing.roles import Candidate, price_of, role_table
from tfx_plugin.runs import job as jobs
from tfx_plugin.runs import stats
from tfx_plugin.runs.records import Job, total_cost

SOL = Job("abc234.1", "work", "executor", "codex", "gpt-6.1-sol", None, 0, outcome="ok", cli="codex", access="write")
MILLION = Tokens(1_000_000, 100_000, 900_000)


def job(**fields):
    return dataclasses.replace(SOL, **fields)


@pytest.mark.parametrize(
    ("fields", "reported", "dollars"),
    [
        ({}, None, 0.2 + 0.09 + 1),
        ({"model": "gpt-7"}, None, None),
        ({"model": "sonnet", "cli": "claude"}, None, None),
        ({"model": "claude-next", "cli": "claude"}, 3.5, 3.5),
        ({"model": "glm-5", "cli": "claude"}, 3.5, None),
        ({"vendor": "local"}, 3.5, 0),
        ({"tokens": Tokens(), "outcome": "quota"}, None, 0),
        ({"tokens": Tokens(), "outcome": "timeout"}, 0, None),
    ],
)
def test_a_job_has_a_price_only_where_one_is_known(fields, reported, dollars):
    assert jobs._dollars(job(**{"tokens": MILLION, **fields}), reported) == pytest.approx(dollars)


def test_every_built_in_model_has_a_price():
    assert all(price_of(p.model, or_alias=True) for cli in role_table().profiles.values() for p in cli.values())


def test_an_announced_price_holds_from_its_day(monkeypatch):
    for day, dollars in (("2026-12-31", 0.75), ("2027-01-01", 1.5)):
        monkeypatch.setattr(time, "gmtime", lambda day=day: time.strptime(day, "%Y-%m-%d"))
        assert price_of("gemini-3.8-flash").input == dollars


@given(st.lists(st.none() | st.floats(0, 100)))
def test_a_total_is_given_only_if_every_job_has_a_price(prices):
    cost = total_cost([job(outcome=None), *(job(dollars=dollars) for dollars in prices)])
    assert (cost.dollars is None, cost.unpriced_jobs) == (None in prices, prices.count(None))
    assert cost.known_dollars == pytest.approx(sum(filter(None, prices)), abs=1e-7)


def test_the_text_says_what_is_missing_and_who_pays():
    cost = total_cost([job(tokens=MILLION, dollars=1.29, billing="subscription"), job()])
    assert cost_text(cost) == (
        "1,000,000 tokens in (90% cached), 100,000 out · at least $1.29 at list price, which a subscription does not "
        "charge · no price is known for 1 job"
    )


def test_a_continued_conversation_is_counted_once(home):
    with running(home.repo) as run:
        run.store.save_job(job(id=f"{run.id}.1", session="s", tokens=Tokens(100, 10, 40)))
        assert jobs._own_tokens(run, job(session="s"), Tokens(300, 25, 140)) == Tokens(200, 15, 100)


def test_the_record_credits_the_last_writer_and_reorders_the_ladder_once_it_is_long_enough(home):
    rungs = [Candidate("codex", None, "gpt-6-luna", None), Candidate("gemini", None, "flash", None)]
    rungs.append(Candidate("claude", None, "sonnet", None))
    for _ in range(5):
        assert by_record(rungs, stats.efforts(home.repo)) == rungs
        with running(home.repo) as run:
            run.store.save_job(job(id=f"{run.id}.1", model="gpt-6-luna", dollars=0.1, seconds=3))
            run.store.save_job(job(id=f"{run.id}.2", lane="claude", model="claude-sonnet-5-6", dollars=0.5, seconds=7))
            run.store.save_job(job(id=f"{run.id}.3", access="read", dollars=9))
            run.update(verified=True)
    run_id = run.id
    with running(home.repo) as run:
        run.store.save_step(run_id, "undone-by", run.id)

    assert by_record(rungs, stats.efforts(home.repo)) == rungs[::-1]
    assert stats.stats_of(home.repo).models == [
        stats.ModelStats("claude", "claude-sonnet-5-6", 5, 5, 5, 1, 7, 0.5, 0),
        stats.ModelStats("codex", "gpt-6-luna", 5, 0, 0, 0, 3, None, 0),
    ]


def test_no_job_starts_past_the_budget_and_a_higher_one_goes_on(tfx, home, models):
    models.codex.answers(Write(str(home.repo / "calc.py"), "add = max\n"), "Done.", fix(home), "Fixed.")

    run = tfx("auto", "fix add", "--check", CHECK, "--budget", "0.0005")

    assert (run["status"], run["cost"]["dollars"], len(run["jobs"])) == ("failed", 0.0006, 1)
    assert f"tfx resume {run['id']} --budget" in run["error"]["fix"]
    assert "has spent $0.0006 already" in tfx.text("resume", "--budget", "0.0006").stderr
    run = tfx("resume", "--budget", "1")
    assert (run["status"], run["verified"], run.jobs("dollars")) == ("done", True, [0.0006, 0.0006])
    assert "400 tokens in (0% cached), 40 out · $0.0012 at list price" in tfx.text("result").stdout
    row = tfx.text("stats").stdout.splitlines()[1].split()
    assert (row[:6], row[-1]) == (["codex", "gpt-6.1-sol", "1", "1", "0", "0"], "$0.0012")


def test_a_budget_stops_a_run_whose_model_turns_out_to_have_no_price(tfx, home, models):
    home.write(".codex/gpt61_sol_high.config.toml", 'model = "gpt-7"\n')

    run = tfx("auto", "fix add", "--check", CHECK, "--budget", "5")

    assert (run["status"], run["cost"]["dollars"], run.jobs("model")) == ("failed", None, ["gpt-7"])
    assert "gpt-7 has no known price" in run["error"]["message"]
