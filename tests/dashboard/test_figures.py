import dataclasses
import json
import random
from collections import Counter

from starlette.applications import Starlette
from starlette.testclient import TestClient

from rig.history import add_run
from tfx_plugin.hub.dashboard import figures, routes, run_list, run_page
from tfx_plugin.hub.dashboard.search import Search
from tfx_plugin.lanes import Tokens
from tfx_plugin.runs import store as storing
from tfx_plugin.runs import totals
from tfx_plugin.runs.store import Store
from tfx_plugin.state import watchlist

DAY = 86400


def test_tallies_equal_a_recount_after_any_changes(store, tmp_path):
    rng, records = random.Random(1), {}
    for number in range(200):
        lanes = rng.choices(["codex", "claude"], k=rng.randrange(3))
        records[number] = add_run(store, f"r{number}", tmp_path, age=rng.uniform(0, 5 * DAY), lanes=lanes)
        record = records[key := rng.choice(list(records))]
        if rng.random() < 0.2:
            store.delete(records.pop(key).id)
        else:
            store.save(dataclasses.replace(record, status=rng.choice(["running", "done", "failed"])))
            for job in store.jobs(record.id):
                store.save_job(dataclasses.replace(job, tokens=Tokens(rng.randrange(10**10), 7)))

    since = totals.first_hour(3)
    recent = [run for run in store.latest(None, 999) if run.started >= since * totals.HOUR]
    jobs = [job for run in recent for job in store.jobs(run.id)]
    assert totals.statuses(store, since) == Counter(run.status for run in recent)
    spent = totals.spent_by_lane(store, since, spans=3, hours_each=24)
    assert sum(entry.jobs for entry in spent) == len(jobs) > 50
    for entry in spent:
        start = (since + entry.span * 24) * totals.HOUR
        own = [job.tokens for job in jobs if job.lane == entry.lane and start <= job.started < start + DAY]
        assert entry.tokens == Tokens(sum(tokens.input for tokens in own), sum(tokens.output for tokens in own))


def test_runs_from_before_the_tallies_and_the_index_are_counted_and_found(monkeypatch, tmp_path):
    with monkeypatch.context() as earlier:
        earlier.setattr(storing, "MIGRATIONS", storing.MIGRATIONS[:1])
        with Store() as store:
            add_run(store, "old", tmp_path, lanes=["codex", "codex"])
            add_run(store, "undo", tmp_path, flow="undo", lanes=[])
            # At that version, a request had the fields of every flow.
            old_fields = dict.fromkeys(("team", "particulars", "voices", "lead", "merges", "branches"))
            request = store.query("SELECT record FROM requests")[0]
            store.query("UPDATE requests SET record = ?", json.dumps(json.loads(request) | old_fields))

    found = figures.figures(7)

    assert (found["ended"], found["off_claude"]) == ({"done": 1}, 220)
    assert [run["id"] for run in run_list.list_runs(Search("old", lane="codex"), 0)["runs"]] == ["old"]


def test_a_period_counts_its_own_runs_and_a_lane_on_claude_code_is_not_off_claude(store, tmp_path):
    add_run(store, "a", tmp_path, lanes=["codex", "claude"])
    add_run(store, "b", tmp_path, lanes=["mine"], cli="claude", status="failed")
    add_run(store, "c", tmp_path, lanes=["gemini"], age=10 * DAY)

    week, month = figures.figures(7), figures.figures(30)

    assert (week["ended"], week["off_claude"]) == ({"done": 1, "failed": 1}, 110)
    assert (month["ended"], month["off_claude"]) == ({"done": 2, "failed": 1}, 220)
    assert month["chart"]["series"]["gemini"] == [0] * 19 + [110] + [0] * 10


def test_pages_hold_every_run_once_and_looking_leaves_the_reminder(store, tmp_path):
    names = [f"r{number:02}" for number in range(run_list.PAGE_SIZE + 1)]
    for age, name in enumerate(names):
        add_run(store, name, tmp_path, age=age * 60)
    watchlist.put("r00", title="task", status="done", session=None)

    first, second = run_list.list_runs(Search(), 0), run_list.list_runs(Search(), 1)

    assert [run["id"] for run in first["runs"] + second["runs"]] == names
    assert (first["more"], second["more"]) == (True, False)
    assert run_page.run_detail(store.get("r00"))["jobs"][0]["lane"] == "codex"
    assert [entry["id"] for entry in watchlist.entries()] == ["r00"]


def test_a_wrong_request_gets_a_message_and_a_fix(store, tmp_path):
    client = TestClient(Starlette(routes=routes()))
    add_run(store, "abc", tmp_path)
    gets = ["runs?page=-1", "runs?page=" + "9" * 30, "figures?days=2", "runs/nope", "runs?q=" + "x" * 501]
    posts = ["findings/nowhere/abc/accept", "runs/nope/cancel", "runs/abc/drop", "runs/abc/reply"]
    wrong = [*(("GET", path) for path in gets), *(("POST", path) for path in posts)]

    for method, path in wrong:
        response = client.request(method, f"/dashboard/api/{path}")
        assert (response.status_code, response.json()["error"].keys()) == (400, {"message", "fix"}), path
    policy = client.get("/dashboard").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
