import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.tfx import BROKEN, CHECK, approval, fix
from tfx_plugin.routing.intent import (
    LaneWishes,
    asks_for_a_team,
    find_intent,
    lane_wishes,
    persistence_word,
    run_command,
)
from tfx_plugin.templates.catalog import catalog

NO_FINDINGS = json.dumps({"summary": "Fine.", "findings": []})
# Each request's named lanes, then its excluded ones.
WISHES = {
    "use Gemini to fix it": "gemini/",
    "have Claude do it, not Codex": "claude/codex",
    "Have Claude fix it (not Codex)": "claude/codex",
    "have claude fix it not codex": "claude/codex",
    "Can you ask Gemini why it is slow?": "gemini/",
    "fix the login test with Gemini": "gemini/",
    "fix the login test using claude code, please": "claude/",
    "Gemini, fix it": "gemini/",
    "give this to agy": "antigravity/",
    "use Claude instead of Codex": "claude/codex",
    "Codex wrote this, have Claude review it": "claude/",
    "fix it. Don\u2019t use Codex or Gemini.": "/codex gemini",
    "don't ask Codex, ask Gemini": "gemini/codex",
    "don't let Codex see it": "/codex",
    "fix it\n\nDo not send this code to OpenAI": "/codex",
    "fix it with anything but Codex": "/codex",
    "fix it without Google": "/gemini",
    "fix it, no Codex please": "/codex",
    "use only Gemini to fix it": "gemini/codex claude",
    "ask Gemini and Claude why it is slow": "claude gemini/codex",
    "제미나이로 고쳐줘": "gemini/",
    "Gemini한테 물어봐": "gemini/",
    "코덱스 말고 클로드로 고쳐줘": "claude/codex",
    "Codex는 쓰지 말고 Claude가 고쳐줘": "claude/codex",
    "코덱스한테는 보내지 마": "/codex",
    "코덱스한테 시키지 말고 클로드한테 시켜": "claude/codex",
    "코덱스랑 제미나이 빼고 고쳐줘": "/codex gemini",
    "클로드만 써서 고쳐줘": "claude/codex gemini antigravity",
    "I want Gemini to fix it": "gemini/",
    "I'd like Claude to do this, and keep Codex out of it": "claude/codex",
    "please have Codex and not Gemini fix it": "codex/gemini",
    "use Claude rather than Codex to fix add": "claude/codex",
    "Claude only: fix it": "claude/codex gemini antigravity",
    "Codex 아닌 걸로 고쳐줘": "/codex",
    "fix the bug when Codex is not installed": "/",
    "fix the Gemini client": "/",
    "use the Gemini API to summarise uploads": "/",
    "use Gemini for embeddings": "/",
    "replace OpenAI with Gemini": "/",
    "fix the crash with Gemini": "/",
    "add sign in with Google": "/",
    "review what Codex wrote": "/",
    "don't use CLAUDE.md for this": "/",
    "don't use the `codex` flag": "/",
    'change the label to "ask Gemini"': "/",
    "fix this log:\nask Gemini to do it": "/",
    "모델을 Gemini로 바꿔줘": "/",
    "코덱스가 작성한 코드 리뷰해줘": "/",
}


@pytest.mark.parametrize(("task", "lanes"), WISHES.items())
def test_words_name_a_lane_or_rule_it_out(task, lanes):
    assert lane_wishes(task) == LaneWishes(*(tuple(part.split()) for part in lanes.split("/")))


@given(st.lists(st.sampled_from(["use", "not", "ask", "only", "Codex", "Claude", "and", ",", "to", "말고", "\n"])))
def test_a_lane_that_is_ruled_out_stays_so_whatever_precedes(words):
    wishes = lane_wishes(f"{' '.join(words)}\nDo not use Codex.")
    assert "codex" in wishes.excluded and not {*wishes.named} & {*wishes.excluded}


@pytest.mark.parametrize(
    ("task", "role"),
    [
        ("have Claude review this", "code-reviewer"),
        ("Codex wrote this, have Claude review it", "code-reviewer"),
        ("ask Gemini whether the cache is safe", "analyst"),
        ("ask Gemini to fix it", "executor"),
        ("ask Gemini to bump the version", None),
        ("제미나이한테 캐시가 안전한지 물어봐", "analyst"),
    ],
)
def test_the_verb_after_a_vendors_name_picks_the_role(task, role):
    intent = find_intent(task)
    assert (intent and intent.role.name) == role


def test_words_about_the_code_ask_for_no_team_retries_or_command():
    assert asks_for_a_team("fix the parser and the lexer in parallel")
    for task in ("make the tests run in parallel", "fix a and b so they load in parallel", "테스트가 병렬로 돌게 해줘"):
        assert not asks_for_a_team(task)
    assert not persistence_word("make the poller keep trying until it connects")
    assert not run_command("cancel the timer on unmount") and not run_command("status badges")


@pytest.mark.parametrize(
    ("phrase", "more", "skill", "expected"),
    [
        ("review this", "", "tfx-review", {"flow": "review"}),
        ("리뷰해줘", "", "tfx-review", {"flow": "review"}),
        ("ask Gemini", " about the cache", "tfx-analysis", {"lane": "gemini", "access": "read"}),
        ("have Claude do it, not Codex", "", "tfx-auto", {"lane": "claude", "access": "write"}),
        ("do these in parallel", ": a, b", "tfx-multi", {"flow": "team"}),
        ("don't stop until the tests pass", "", "tfx-persist", {"flow": "deep"}),
        ("ask my Codex session", " what it found", "tfx-live", {"command": "tfx live ask"}),
        ("cancel that run", "", "tfx", {"command": "tfx cancel"}),
    ],
)
def test_route_names_the_one_skill_whose_description_has_the_phrase(tfx, home, phrase, more, skill, expected):
    home.write(home.repo / "new.py", "x = 1\n")
    assert [each.name for each in catalog() if f'"{phrase}"' in each.description and not each.typed_only] == [skill]
    assert tfx("route", phrase + more).items() >= (expected | {"skill": skill}).items()


@pytest.mark.extended
def test_an_excluded_vendor_gets_no_job_of_a_deep_run_or_of_its_reply(tfx, home, models):
    for model in (models.claude, models.gemini):
        model.answers(approval())
    models.claude.answers(fix(home), "Fixed.", when="role of executor")

    run = tfx("auto", "have Claude fix it, not Codex", "--mode", "deep", "--check", CHECK)

    assert (run["status"], set(run.jobs("lane"))) == ("done", {"claude", "gemini"})
    assert run.noticed("nothing goes to codex") and tfx("reply", "tidy up")["jobs"]
    assert "rules out codex" in tfx("auto", "fix it, not Codex", "--cli", "codex")["error"]["message"]
    assert tfx("review", "--deep", "--dry-run", "코덱스 빼고")["voices"] == ["claude", "gemini"]
    assert models.codex.requests == []


def test_every_way_to_a_review_avoids_the_author(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    models.claude.answers(NO_FINDINGS)
    tfx("auto", "fix it", "--check", CHECK)

    assert tfx("route", "review this")["lane"] == "claude"
    run = tfx("auto", "review this")
    assert (run["flow"], run.jobs("lane"), run["verdict"]) == ("review", ["claude"], "approve")
    run = tfx("auto", "review the design of the calculator")
    assert (run["flow"], run.jobs("lane")) == ("quick", ["claude"])
    home.git("commit", "-am", "Fix add")
    assert tfx("route", "review the last commit").items() >= {"flow": "review", "lane": "claude"}.items()
    assert tfx("route", "look", "--role", "code-reviewer")["lane"] == "claude"


def test_a_command_word_is_the_command_and_never_a_task(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix it")

    assert [listed["id"] for listed in tfx("auto", "--cli", "codex", "--typed", "status")["runs"]] == [run["id"]]
    assert tfx("auto", "--dry-run", "undo")["command"] == "tfx undo"
    for words in (
        ["auto", "undo that"],
        ["auto", "uninstall"],
        ["auto", "--typed", "status --all"],
        ["plan", "cancel"],
    ):
        assert "is a command" in tfx(*words)["error"]["message"]
    assert (home.repo / "calc.py").read_text() != BROKEN
    assert tfx("auto", "undo", run["id"])["flow"] == "undo"
    assert (home.repo / "calc.py").read_text() == BROKEN


def test_a_dry_run_does_not_print_a_file(tfx, home):
    home.write("private.txt", "a private question")
    shown = tfx.text(
        "auto", "--dry-run", "--json", "--mode", "consensus", "--analysis-prompt-file", home.path / "private.txt"
    )
    assert "private.txt" in shown.stdout and "a private question" not in shown.stdout


def test_a_typed_model_is_the_flag_and_commit_is_no_task(tfx):
    route = tfx("auto", "--dry-run", "--typed", "fix it --model opus")
    assert (route["model"], route["summary"]) == ("opus", "claude (quick, write access): fix it")
    assert [tfx("route", word)["command"] for word in ("commit", "pr")] == ["tfx commit", "tfx pr"]
