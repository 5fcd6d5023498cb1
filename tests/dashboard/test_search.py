import random
import time
from dataclasses import replace
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rig.history import add_run
from tfx_plugin.hub.dashboard import run_list, search
from tfx_plugin.hub.dashboard.search import Search, repository_key
from tfx_plugin.runs.branch_runs import PULL
from tfx_plugin.runs.records import Branch, Problem, Proof

WORDS = ("login", "logout", "invoice", "로그인을", "café")


def found(store, *words, **filters):
    search.update_index(store)
    return [record.id for record, _ in search.find(store, Search(*words, **filters), 999)]


def needs():
    return {run["id"]: run["need"] for run in run_list.list_runs(Search(status="needs_you"), 0)["runs"]}


def test_a_search_equals_a_scan_after_any_changes(store):
    rng, records = random.Random(2), {}
    for number in range(120):
        title, root = " ".join(rng.sample(WORDS, 2)), Path(rng.choice(["/a/api", "/b/api"]))
        lanes = rng.choices(["codex", "claude"], k=rng.randrange(3))
        records[number] = add_run(store, f"r{number}", root, age=rng.uniform(0, 9999), lanes=lanes, title=title)
        key = rng.choice(list(records))
        if rng.random() < 0.2:
            store.delete(records.pop(key).id)
        else:
            store.save(replace(records[key], status=rng.choice(["done", "failed"])))
        word, since = rng.choice(WORDS)[: rng.randrange(2, 7)], int(time.time() - rng.uniform(0, 9999))
        status, lane = rng.choice(["", "failed"]), rng.choice(["", "codex"])
        assert found(store, word.upper(), repo=repository_key("/a/api"), status=status, lane=lane, since=since) == [
            run.id
            for run in store.latest(Path("/a/api"), 999)
            if any(each.startswith(word) for each in run.title.split())
            and run.started >= since
            and status in ("", run.status)
            and lane in ("", *(job.lane for job in store.jobs(run.id)))
        ]
    assert store.query("SELECT count(*) FROM run_words") == [len(records)]


def test_a_run_is_found_by_its_id_task_error_files_and_tests(store, tmp_path):
    fields = {
        "error": Problem("out of quota", ""),
        "changed": ["src/cart.py"],
        "proof": Proof(broken=["t.py::test_tax"]),
    }
    record = add_run(store, "k7phm6", tmp_path, asked={"task": "x " * 100 + "rounding \udcff\0"}, **fields)
    add_run(store, "other", tmp_path, started=record.started)

    for words in ("k7p", "K7PHM6", "rounding", "quota", "src/cart.py", "test_tax", '"quota" (cart)'):
        assert found(store, words) == ["k7phm6"], words
    assert found(store, "quota OR other") == found(store, "uota") == []
    assert sorted(found(store, "* -")) == ["k7phm6", "other"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.sampled_from('"*^:(){}-+\\\0 \nNOTa²\u0301') | st.characters()))
def test_no_text_is_taken_for_a_query(store, text):
    assert found(store, text, lane=text, status=text) == []


def test_what_needs_the_user_comes_first_until_it_is_dealt_with(store, tmp_path):
    kept = {"access": "write", "changed": ["a"], "branches": [Branch("tfx/x/a", "")]}
    add_run(store, "asks", tmp_path, age=90, status="needs_input")
    add_run(store, "edits", tmp_path, age=91, status="needs_input")
    store.save_step("edits", "awaiting-approval", '["key"]')
    add_run(store, "team", tmp_path, age=92, status="conflict", **kept)
    add_run(store, "branch", tmp_path, age=93, flow="branch", **kept)
    add_run(store, "sent", tmp_path, age=94, flow="branch", **kept)
    add_run(store, "race", tmp_path, flow="race", **kept)
    add_run(store, "stopped", tmp_path, age=9, status="cancelled", **kept)
    assert needs() == {
        "asks": "question",
        "edits": "test edits",
        "team": "conflict",
        "branch": "unmerged branch",
        "sent": "unmerged branch",
    }
    listed = run_list.list_runs(Search(), 0)
    assert (len(listed["needs"]), [run["id"] for run in listed["runs"]]) == (5, ["race", "stopped"])

    add_run(store, "reply", tmp_path, asked={"continues": "asks.1"})
    add_run(store, "merge", tmp_path, flow="merge", status="conflict", merges="branch")
    store.save_step("sent", PULL, '{"number": 1, "url": "https://example.invalid"}')
    store.save(replace(store.get("team"), branches=[]))

    assert needs() == {"edits": "test edits", "branch": "conflict"}


def test_repositories_of_one_name_are_told_apart():
    names = run_list.short_names(["/w/shop/api", "/w/blog/api", "/v/blog/api", "/w/site", "/"])
    assert list(names.values()) == ["shop/api", "w/blog/api", "v/blog/api", "site", "/"]
