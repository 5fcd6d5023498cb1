import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from rig import reviews, shop
from rig.history import add_run
from rig.home import until
from rig.mcp_client import Refused, connected, ended
from rig.replies import Hang
from tfx_plugin.hub import bus, mcp_server
from tfx_plugin.runs.records import Proof
from tfx_plugin.runs.store import Store


@pytest.fixture
def call(tfx, monkeypatch):
    monkeypatch.setenv("TFX_NO_FORK", "1")
    with connected(mcp_server.build(None)) as client:
        yield client


def test_a_client_names_no_access_no_command_and_no_folder_but_a_project(call, tfx, home):
    repo = str(home.repo)
    for extra in ({"access": "full"}, {"check": "true"}):
        with pytest.raises(Refused, match=f"delegate takes no {next(iter(extra))}"):
            call("delegate", task="fix it", repo=repo, **extra)
    home.git("init", "--quiet", cwd=home.path)
    for folder in ("", "repo", str(home.path), str(home.bin), f"{repo}/gone", f"{repo}/.git/objects"):
        with pytest.raises(Refused, match="pass repo"):
            call("delegate", task="fix it", repo=folder)
    with pytest.raises(Refused, match="the task is empty"):
        call("delegate", task=" ", repo=repo)
    with pytest.raises(Refused, match="NUL"):
        call("review", repo=repo, base="a\0b")
    with pytest.raises(Refused, match="--base does not go with --pr"):
        call("review", repo=repo, base="main", pr=1)
    assert call("status") == {"runs": []}

    earlier = tfx("auto", "--cli", "codex", "--access", "full", "fix it")
    with pytest.raises(Refused, match="had full access"):
        call("reply", id=earlier["id"], text="go on")
    assert len(json.dumps([tool.model_dump(exclude_none=True) for tool in call.tools()])) < 8000


def test_review_reply_cancel_and_usage(call, home, models):
    home.write(home.repo / "shop.py", reviews.SHOP)
    models.codex.answers(reviews.review(reviews.division("codex")))
    review = ended(call, call("review", repo=str(home.repo), cli="codex"))
    assert review["verdict"] == "changes"
    assert "divides by zero" in review["answer"]

    models.codex.answers(Hang(), when="are you sure?")
    follow_up = call("reply", id=review["id"], text="are you sure?", wait=0)
    until(lambda: "are you sure?" in models.codex.requests[-1].prompt)
    assert call("status", id=follow_up["id"])["status"] == "running"
    assert call("cancel", id=follow_up["id"])["status"] == "cancelled"
    assert [run["id"] for run in call("status", repo=str(home.repo))["runs"]] == [follow_up["id"], review["id"]]
    assert [(lane["lane"], lane["jobs"]) for lane in call("usage")["lanes"]] == [("codex", 2)]


def test_mail_comes_again_until_it_is_acknowledged(call):
    for name in ("lead", "a", "b"):
        call("register", name=name)
    texts = [f"note {number}" for number in range(bus.PAGE_SIZE + 1)]
    for text in texts:
        assert call("publish", sender="lead", text=text) == {"delivered": 2}

    page = call("poll", name="a")["messages"]
    assert [message["text"] for message in page] == texts[:-1]
    assert call("poll", name="a")["messages"] == page
    # An id that is too high drops nothing that was never shown.
    assert [message["text"] for message in call("poll", name="a", ack=10**30)["messages"]] == texts[-1:]
    assert len(call("poll", name="b")["messages"]) == bus.PAGE_SIZE
    assert call("poll", name="lead") == {"messages": []}

    with pytest.raises(Refused, match="no agent 'c'"):
        call("handoff", sender="a", to="c", text="yours")
    with pytest.raises(Refused, match="no run 'zzzzzz'"):
        call("handoff", sender="a", to="b", text="yours", run="zzzzzz")
    with pytest.raises(Refused, match="8,000 characters"):
        call("publish", sender="a", text="x" * (bus.MAX_CHARACTERS + 1))


def test_other_calls_are_served_while_a_question_waits_for_its_answer(call):
    for name in ("a", "b"):
        call("register", name=name)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(call, "ask", sender="a", to="b", text="which port?", wait=45)
        (question,) = call("poll", name="b", wait=45)["messages"]
        call("publish", sender="b", to="a", text="unrelated")
        call("publish", sender="b", to="a", text="8080", reply_to=question["id"])
        assert [answer["text"] for answer in asking.result()["answers"]] == ["8080"]


def test_a_question_and_a_proof_reach_the_client_which_cannot_accept_edits(call, home, models):
    shop.create(home)
    models.codex.answers("NEEDS INPUT: With tax?", shop.FIX, "Fixed.")
    asked = ended(call, call("delegate", task="fix the total", repo=str(home.repo)))
    assert asked["status"] == "needs_input" and "With tax?" in asked["error"]["message"]

    done = ended(call, call("reply", id=asked["id"], text="No tax."))
    assert (done["verified"], done["proof"]) == (True, {"level": "fixed", "fixed": [shop.TOTAL]})
    assert "accept" not in [tool.name for tool in call.tools()]


def test_a_long_proof_is_cut_and_says_so(call, home):
    with Store() as store:
        record = add_run(store, "abc", home.repo, status="failed")
        store.save(replace(record, proof=Proof(broken=[f"test_{number}" for number in range(50)])))
    proof = call("status", id="abc")["proof"]
    assert (proof["level"], len(proof["broken"]), proof["more_broken"]) == ("none", 20, 30)
