import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.replies import Refuse
from tfx_plugin.consensus import statements
from tfx_plugin.consensus.statements import Statement

URL = "https://docs.example.invalid/wal"
READERS = "In WAL mode readers do not block writers."
REWORDED = "Readers never block a writer in WAL mode."
ON, OFF = "Foreign keys are enabled by default.", "Foreign keys are disabled by default."


def found(*claims, gaps=()):
    return json.dumps({"answer": "So.", "claims": [{"claim": c, "sources": [URL]} for c in claims], "gaps": gaps})


def compare(request):
    pairs = json.loads(request.prompt.partition("<pairs>")[2].partition("</pairs>")[0])
    said = [{"id": pair["id"], "relation": "same" if "WAL" in pair["yours"] else "contradicts"} for pair in pairs]
    return json.dumps({"pairs": said})


@pytest.mark.extended
def test_vendors_agree_and_contradict_and_a_dead_one_is_resumed(tfx, home, models):
    answer = json.loads(found(READERS, ON))
    answer["claims"].append({"claim": "It <img src=x> runs on toasters.", "sources": ["my memory"]})
    models.claude.answers(json.dumps(answer))
    models.codex.answers(Refuse(401))
    saved = home.repo / "report.md"

    run = tfx("research", "--deep", "--lanes", "codex,claude", "--output", "report.md", "How does SQLite behave?")

    assert (run["status"], run["absent"], run.exit_code) == ("partial", ["codex"], 3)
    assert "codex did not finish" in saved.read_text()

    models.codex.answers(found(REWORDED, OFF))
    for lane in ("codex", "claude"):
        models[lane].answers(compare, when="<pairs>")
    run = tfx("resume")

    claims = {claim["claim"]: claim for claim in run["claims"]}
    assert (run["status"], len(claims)) == ("done", 4)
    assert sum("<question>" in request.prompt for request in models.claude.requests) == 1
    assert (run["claims"][0]["votes"], run["claims"][0]["sources"]) == (2, {URL: ["codex", "claude"]})
    assert [(claims[c]["votes"], claims[c]["contradicted_by"]) for c in (ON, OFF)] == [(1, [OFF]), (1, [ON])]
    assert not any(READERS in r.text for r in models.codex.requests if "<question>" in r.prompt), "the search is blind"
    assert "\\<img src=x> runs on toasters. (claude) **No source.**" in saved.read_text()
    assert "did not fetch" in saved.read_text()
    assert saved.read_text() == Path(run["answer_path"]).read_text()


def test_auto_frames_and_follows_gaps_only_so_far(tfx, models):
    models.codex.answers(found(READERS, gaps=["And keys?"]))
    models.codex.answers(found(READERS, OFF, gaps=["And more?"]), when="<gaps>")
    models.codex.answers(json.dumps({"questions": [f"Part {n}?" for n in range(9)]}), when="Split the question")

    run = tfx("research", "--auto", "How does SQLite behave?")

    _, search, first, _ = (request.prompt for request in models.codex.requests)
    assert ("Part 4?" in search, "Part 5?" in search, "And keys?" in first) == (True, False, True)
    assert (run["status"], run["independent"], run["gaps"]) == ("done", False, ["And more?"])
    assert [claim["claim"] for claim in run["claims"]] == [READERS, OFF]


def test_quick_asks_once_and_never_overwrites_a_file(tfx, home, models):
    def answer(_):
        home.write("late.md", "mine")
        return found(READERS, gaps=["More?"])

    models.codex.answers(answer)
    assert "already exists" in tfx("research", "--output", "calc.py", "why?")["error"]["message"]

    run = tfx("research", "--quick", "--output", "~/late.md", "why?")

    (request,) = models.codex.requests
    assert "one search" in request.prompt
    assert (run["status"], (home.path / "late.md").read_text()) == ("partial", "mine")
    assert READERS in run["answer"]


TEXTS = [ON, OFF, "Foreign keys are not enabled by default.", "Go is faster than C.", "C is faster than Go."]
VENDORS = {"codex": "openai", "gemini": "google", "antigravity": "google"}


@given(st.lists(st.tuples(st.sampled_from(list(VENDORS)), st.sampled_from(TEXTS)), unique=True))
def test_similarity_alone_is_never_agreement_and_a_vendor_votes_once(said):
    made = [Statement(lane, VENDORS[lane], text) for lane, text in said]
    counted = statements.count(statements.group_similar(made), {})
    assert sorted((lane, backed.claim) for backed in counted for lane in backed.backers) == sorted(said)
    assert all(backed.votes == len({VENDORS[lane] for lane in backed.backers}) for backed in counted)
    assert len(counted) == len({text for _, text in said})
