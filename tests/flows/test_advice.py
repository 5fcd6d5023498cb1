import json
from pathlib import Path

import pytest

from rig.replies import Refuse
from rig.reviews import SHOP, division, finding, injection, review

TWO = ("--cli-set", "no-antigravity")


def scores(argument, **by_option):
    cells = [{"option": option, "criterion": "Cost", "score": score} for option, score in by_option.items()]
    return json.dumps({"argument": argument, "scores": cells})


def plan(title):
    step = {"title": title, "detail": "In add().", "files": ["calc.py"], "check": "pytest passes"}
    return json.dumps({"approach": "Keep it small.", "steps": [step], "risks": ["A caller relies on it."]})


def objections(*said):
    return json.dumps({"objections": said})


def views(**advice):
    said = [{"expert": name, "view": f"As {name}.", "recommendations": [text]} for name, text in advice.items()]
    return json.dumps({"views": said})


def votes(*stances):
    said = [{"number": n, "stance": stance, "reason": "Too soon."} for n, stance in enumerate(stances, 1)]
    return json.dumps({"votes": said})


def relate(models, relation):
    for lane in (models.codex, models.claude):
        lane.answers(json.dumps({"pairs": [{"id": 0, "relation": relation}]}), when="<pairs>")


def test_opposite_claims_about_one_line_are_not_agreement(tfx, home, models):
    home.write(home.repo / "shop.py", SHOP)
    models.codex.answers(review(injection(severity="low"), finding("average is safe for no prices", severity="low")))
    models.claude.answers(review(finding("average is not safe for no prices", severity="low")))
    relate(models, "contradicts")

    run = tfx("analyze", "is average safe?", "--deep", *TWO)

    assert (run["status"], run["agreement"], len(run["jobs"])) == ("done", 0, 4)
    assert {
        found["title"]: [(s["reviewer"], s["index"]) for s in found["sources"]]
        for found in run["findings"]
        if found["line"] == 9
    } == {
        "average is safe for no prices": [("codex", 1)],
        "average is not safe for no prices": [("claude", 0)],
    }


def test_an_analysis_is_counted_in_code_whatever_the_lead_says(tfx, home, models):
    home.write(home.repo / "shop.py", SHOP)
    question = home.write(home.root / "question.md", "\ufeffWhat can\r\ncrash?\r\n")
    models.codex.answers(review(division("codex"), injection(severity="low")))
    models.claude.answers(review(division("claude")))
    relate(models, "same")
    models.codex.answers("All agree on everything.", when="<counted_findings>")

    run = tfx("auto", "--mode", "consensus", "--analysis-prompt-file", str(question), "--lead", "codex", *TWO)

    assert (run["status"], run["access"], run["summary"]) == ("done", "read", "All agree on everything.")
    assert [found["standing"] for found in run["findings"]] == ["unanimous", "disputed"]
    assert "<question>\nWhat can\ncrash?\n" in models.claude.requests[0].prompt


def test_a_quick_analysis_asks_one_lane_and_only_reads(tfx, models):
    run = tfx("analyze", "--typed", "-", stdin="fix nothing, just look --quick")
    assert (run["status"], run["access"], run.jobs("role")) == ("done", "read", ["analyst"])


@pytest.mark.extended
def test_a_plan_is_revised_twice_at_most_and_can_be_handed_to_a_worker(tfx, models):
    models.claude.answers(plan("First"), plan("Second"), plan("Third"))
    models.codex.answers(objections())
    models.codex.answers(objections("No rollback."), when="role of critic")

    run = tfx("plan", "thoroughly review the sums, 리뷰해줘", "--deep", *TWO)

    assert (run["status"], run["verdict"], run["revisions"]) == ("done", "changes", 2)
    assert run["steps"][0]["title"] == "Third"
    assert "- critic (codex): No rollback." in run["answer"]
    assert "No rollback." in models.claude.requests[1].prompt
    handed = tfx("auto", "-", "--dry-run", stdin=Path(run["answer_path"]).read_text())
    assert (handed["role"], handed["flow"]) == ("executor", "quick")


@pytest.mark.extended
def test_a_plan_outlives_its_lead_and_is_approved_only_once_judged(tfx, models):
    models.codex.answers(Refuse(401))
    models.claude.answers(plan("Only"))

    run = tfx("plan", "fix add", "--deep", "--lead", "codex", *TWO)

    assert (run["status"], run["verdict"], run["planner"]) == ("partial", "incomplete", "claude")
    models.codex.answers(objections())
    again = tfx("resume")
    assert (again["status"], again["verdict"], len(models.claude.requests)) == ("done", "approve", 1)


def test_a_quick_plan_has_no_verdict(tfx, models):
    models.codex.answers(plan("Only"))
    run = tfx("plan", "fix add")
    assert (run["status"], run.get("verdict"), run.jobs("role")) == ("done", None, ["planner"])


def test_a_debate_is_framed_scored_blind_and_rebutted_once_without_names(tfx, models):
    frame = json.dumps({"options": ["Not", "These"], "criteria": ["cost"]})
    models.codex.answers(frame, scores("lacks one", Redis=9), scores("It is <b>fast.", Redis=9, files=4))
    models.claude.answers(scores("No server.", Redis=5, Files=7))

    run = tfx("debate", "which cache?", "--options", "Redis | Files|", "--lead", "codex", *TWO)

    assert (run["status"], run["rounds"], run["options"]) == ("done", 2, ["Redis", "Files"])
    assert (run["winner"], run["decided_by"], run["dissent"]) == ("Redis", "scores", ["claude"])
    assert "| Redis  | 7.0  | 7.00 | 1     |" in run["answer"]
    assert r"\<b>" in run["answer"]
    blind, rebuttal = (request.prompt.partition("<question>")[2] for request in models.claude.requests)
    assert ("fast." in blind, "fast." in rebuttal, "codex" in rebuttal) == (False, True, False)


def test_a_debate_fails_when_nobody_can_frame_it(tfx, models):
    models.codex.answers(Refuse(401))
    run = tfx("debate", "which cache?", "--lanes", "codex")
    assert (run["status"], "no vote from codex" in run["error"]["message"]) == ("failed", True)


def test_two_experts_on_one_vendor_are_one_vote(tfx, models):
    models.codex.answers(views(DBA="Add a cache.", SRE="add a cache."), votes("agree", "agree"))
    models.claude.answers(views(Security="Bind the query."), votes("agree", "disagree"))

    run = tfx("panel", "what next?", "--experts", "Codex: DBA|SRE; claude:Security;")

    counted = [(each["experts"], each["standing"], each["votes"]) for each in run["recommendations"]]
    assert counted == [(["Security"], "unanimous", 2), (["DBA", "SRE"], "disputed", 1)]
    assert "simulated" in run["answer"]


def test_the_lead_picks_a_panel_and_a_failed_lane_makes_it_partial(tfx, home, models):
    home.uninstall("claude")
    models.codex.answers(json.dumps({"experts": ["DBA", "SRE"]}), views(DBA="Add an index."), votes("agree"))

    run = tfx("panel", "what next?", "--lanes", "codex,claude", "--lead", "codex")

    assert (run["status"], run["independent"], run["recommendations"][0]["standing"]) == ("partial", False, "disputed")


def test_route_names_the_skill_and_the_lanes(tfx):
    assert tfx("route", "review this")["skill"] == "tfx-review"
    assert tfx("route", "debate REST vs gRPC")["skill"] == "tfx-debate"
    assert tfx("auto", "fix it", "-t", "--retry", "ralph", *TWO, "--dry-run")["voices"] == ["codex", "claude"]


def test_named_experts_refuse_a_cli_set_that_would_do_nothing(tfx):
    for cli_set in ("triad", "custom"):
        refused = tfx("panel", "why?", "--experts", "codex:DBA", "--cli-set", cli_set)
        assert refused.exit_code == 2 and "its own lanes" in refused["error"]["message"]
