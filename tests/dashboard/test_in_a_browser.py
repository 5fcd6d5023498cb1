import threading

import psutil
import pytest
from playwright.sync_api import expect

from rig.browser import link
from rig.history import add_run
from rig.replies import Hang, Shell
from rig.reviews import SHOP, division, finding, review
from rig.tfx import CHECK, fix, split_into
from tfx_plugin.runs.records import CheckResult, Problem, Proof
from tfx_plugin.runs.store import Store

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
READING = """log => [
    document.activeElement.id, getSelection().toString(), log.scrollTop, Math.round(log.getBoundingClientRect().top),
]"""
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def held(reply):
    """A reply that waits for its event."""
    release = threading.Event()
    return release, lambda _: release.wait(120) and reply


def test_a_run_appears_and_ends_under_a_reader_who_keeps_focus_selection_and_scroll(page, tfx, home, models):
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    release, last = held(MARKUP)
    models.codex.answers(fix(home), last)
    tfx("auto", f"fix {MARKUP}", "--check", f"{CHECK} && echo all-good", "--async")
    row, log = page.locator(".row"), page.locator("#log")
    expect(row.locator(".pill")).to_have_text("running")
    expect(page.locator("#at-work .value")).to_have_text("1 job")

    page.set_viewport_size({"width": 360, "height": 300})
    row.press("Enter")
    expect(page.locator("#run-title")).to_be_focused()
    expect(log).to_contain_text("codex starts job")
    log.evaluate("""log => {
        log.focus();
        getSelection().setBaseAndExtent(log.firstChild, 0, log.firstChild, 8);
    }""")
    before = log.evaluate(READING)
    release.set()

    expect(page.locator(".run > .summary .pill")).to_have_text("done, verified")
    expect(log).to_contain_text("done")
    assert log.evaluate(READING) == before and before[0] == "log" and len(before[1]) == 8
    assert page.evaluate("scrollY > 0 && document.documentElement.scrollWidth <= innerWidth")
    link(page, "diff").press("Enter")
    expect(page.locator(".added")).to_have_text("+    return a + b")
    link(page, "check").press("Enter")
    expect(page.locator("#check")).to_have_text("all-good")
    link(page, "answer").press("Enter")
    expect(page.locator("#answer")).to_have_text(MARKUP)
    link(page, "Close").press("Enter")
    expect(row).to_be_focused()
    expect(page.locator("#success")).to_contain_text("1 of 1 ended run done")
    expect(page.locator("#off-claude .value")).to_have_text("220")
    assert page.errors == []


def test_findings_stay_text_and_rulings_reach_the_command_line(page, tfx, home, models):
    home.write(home.repo / "shop.py", SHOP)
    models.codex.answers(review(division("codex"), finding(MARKUP, MARKUP, line=5, quote="return sum(prices)")))
    models.claude.answers(review(division("claude")))
    tfx("review", "--deep", "--cli-set", "no-antigravity")

    expect(page.locator("#agreement")).to_contain_text("1 of 2 findings agreed")
    expect(page.locator(".row .pill").first).to_have_text("changes needed")
    page.locator(".row").click()
    expect(page.locator("#group-disputed h4")).to_have_text(MARKUP)
    page.locator("#group-unanimous").get_by_role("button", name="Accept").click()
    expect(page.get_by_role("button", name="Accepted")).to_be_visible()
    link(page, "Findings").click()
    expect(page.locator(".narrow #group-disputed .body")).to_have_text(MARKUP)
    page.locator("#group-disputed").get_by_role("button", name="Dismiss").press("Enter")

    expect(page.locator("#group-dismissed").get_by_role("button", name="Dismissed")).to_be_focused()
    assert page.locator("main script, main img").count() == 0
    ruled = tfx("findings", "list", "--all")["findings"]
    assert [found["notes"] for found in ruled] == [["you accepted it"], ["you dismissed it"]]
    assert page.errors == []


@pytest.mark.extended
def test_a_team_is_cancelled_a_run_is_lost_and_a_hidden_tab_asks_nothing(page, tfx, models):
    models.codex.answers(Hang())
    models.codex.answers(split_into("a", "b", b=["a"]), when="role of planner")
    models.codex.answers(Shell("touch a"), Hang(), when="<task>\nmake a\n")
    team = tfx("auto", "build it", "--parallel", "2", "--async")["id"]
    page.locator(f"#run-{team}").click()
    expect(page.locator(".timeline .pill")).to_have_text(["ok", "running", "pending"])
    expect(page.locator("#at-work")).to_contain_text("adaptive limit: 2 of 2 team workers")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator(f"#run-{team} .pill")).to_have_text("cancelled")
    assert tfx("status", team)["status"] == "cancelled"

    doomed = tfx("auto", "look around", "--async")["id"]
    psutil.Process(tfx("status", doomed)["pid"]).kill()
    expect(page.locator(f"#run-{doomed} .pill")).to_have_text("lost")
    expect(page.locator("#success")).to_contain_text("1 lost · 1 cancelled, not counted")

    going = page.locator(f"#run-{tfx('auto', 'look again', '--async')['id']}")
    expect(going).to_contain_text("running")
    page.evaluate(SET_HIDDEN, True)
    page.wait_for_timeout(500)
    page.evaluate("() => { const real = fetch; window.asked = 0; window.fetch = (...all) => (asked++, real(...all)) }")
    last_seen = going.inner_text()
    page.wait_for_timeout(2000)
    assert page.evaluate("asked") == 0
    tfx("hub", "stop")
    page.evaluate(SET_HIDDEN, False)
    expect(page.get_by_role("alert").first).to_contain_text("The hub does not answer")
    expect(page.get_by_role("status")).to_have_text("Not live")
    assert going.inner_text() == last_seen


def test_a_runs_page_shows_its_question_and_its_proof_as_text(page, home):
    question, proof = Problem(MARKUP, "run `tfx accept asks`"), Proof(no_longer_run=[MARKUP, "b" * 300])
    check = CheckResult("pytest", 0, 1, str(home.root / "check.log"))
    with Store() as store:
        add_run(store, "asks", home.repo, status="needs_input", error=question, proof=proof, check=check)
        add_run(store, "good", home.repo, verified=True, proof=Proof("fixed", ["test_total"]), check=check)

    expect(page.locator("#needs #run-asks .pill[data-tone=warn]")).to_have_text("question")
    expect(page.locator("#success")).to_contain_text("1 of 2 ended runs done1 stopped for input")
    expect(page.locator("#run-good")).to_contain_text("proof: fixed")
    page.locator("#run-good").click()
    expect(page.locator(".proof")).to_contain_text("Proof: fixed The check failed before")
    expect(page.locator(".proof h4")).to_have_text(["1 fixed"])
    page.locator("#run-asks").click()
    expect(page.locator(".run > .callout[data-tone=warn]")).to_have_text(f"{MARKUP}run tfx accept asks")
    expect(page.locator("#proof-no_longer_run")).to_contain_text(f"2 no longer run{MARKUP}")
    page.set_viewport_size({"width": 360, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.errors == []
