"""Finding a run, reading why it ended as it did, and acting on it, in Chromium."""

import datetime
import re
import shutil
import time

from playwright.sync_api import expect

from rig.browser import button, confirm, link
from rig.history import add_finding, add_run
from rig.home import until
from rig.replies import Shell, Write
from rig.runs import running
from rig.tfx import BROKEN, CHECK, FIXED, fix, rejection
from tfx_plugin.consensus.findings import Reproduction, Source
from tfx_plugin.flows.queue.table import Row
from tfx_plugin.runs.records import encode
from tfx_plugin.runs.store import Store
from tfx_plugin.steps.findings import stored_entries

DAY = 86400


def headline(page):
    return page.locator(".run > .summary .pill")


def test_one_failed_run_is_found_among_a_thousand_read_undone_and_redone(page, tfx, home, models):
    wrong = BROKEN.replace("-", "*")
    models.codex.answers(Write(str(home.repo / "calc.py"), wrong), "All fixed.")
    failed = tfx("auto", "fix the invoice total", "--check", CHECK, "--retry", "0")["id"]
    roots = [home.repo, home.root / "shop/api", home.root / "blog/api"]
    with Store() as store:
        for number in range(999):
            status, title = "failed" if number % 10 == 0 else "done", f"fix the {('invoice', 'login')[number % 2]} page"
            add_run(store, f"r{number}", roots[number % 3], age=-number, status=status, title=title)
        add_run(store, "old", home.repo, age=3 * DAY, lanes=["claude"])

    expect(page.get_by_label("Repository").locator("option")).to_have_text(
        ["Any repository", "blog/api", "repo", "shop/api"]
    )
    page.get_by_label("Day").fill(str(datetime.date.fromtimestamp(time.time() - 3 * DAY)))
    expect(page.locator(".row code")).to_have_text(["old"])
    page.get_by_label("Lane").select_option("codex")
    expect(page.locator(".runs")).to_contain_text("No run matches")
    link(page, "101 failed").click()
    expect(page.get_by_label("Day")).to_have_value("")
    expect(page.get_by_label("Status")).to_have_value("failed")
    page.get_by_label("Repository").select_option(label="repo")
    page.get_by_label("Search").press_sequentially("invoice tot")
    expect(page.locator(".row code")).to_have_text([failed])
    page.locator(".row").click()

    expect(page.locator("#check-ending")).to_contain_text("AssertionError: add is wrong")
    expect(page.locator(".added")).to_have_text("+    return a * b")
    assert "All fixed" not in page.inner_text("main") and f"tfx undo {failed}" in page.inner_text(".run")
    with page.context.browser.new_context(storage_state=page.context.storage_state()) as context:
        bookmarked = context.new_page()
        bookmarked.goto(page.url)
        expect(bookmarked.get_by_label("Search")).to_have_value("invoice tot")
        expect(bookmarked.locator(".row[aria-current] code")).to_have_text([failed])

    success = page.inner_text("#success")
    confirm(page, "Undo")
    expect(headline(page)).to_have_text("failed, undone")
    assert (home.repo / "calc.py").read_text() == BROKEN
    assert page.inner_text("#success") == success and "tfx undo" not in page.inner_text(".run")
    assert "tfx undo" not in tfx.text("status", failed).stdout
    confirm(page, "Redo")
    expect(headline(page)).to_have_text("failed")
    assert (home.repo / "calc.py").read_text() == wrong
    link(page, "Results").click()
    expect(page.locator("#results tr").last.locator("td").first).to_have_text("1")
    assert page.errors == []


def test_a_question_is_answered_and_edits_to_tests_are_accepted(page, tfx, home, models):
    models.codex.answers("NEEDS INPUT: should add() add or subtract?", fix(home), "It adds now.")
    asked = tfx("auto", "fix add", "--check", CHECK)["id"]
    page.locator(f"#needs #run-{asked}").click()
    expect(page.locator(".run > .callout").first).to_contain_text("should add() add or subtract?")
    confirm(page, "Send answer")
    expect(page.get_by_role("alert")).to_contain_text("the answer is empty")

    page.get_by_label("Your answer").fill("--access full 더하기 $(add)")
    confirm(page, "Send answer")

    expect(headline(page)).to_have_text("done, verified")
    expect(page.locator("#cost")).to_contain_text("200 tokens in")
    expect(page.locator("#needs")).to_have_count(0)
    assert (home.repo / "calc.py").read_text() == FIXED
    assert "--access full 더하기 $(add)" in models.codex.requests[-1].text
    assert tfx("status")["runs"][0]["access"] == "write"

    home.uninstall("claude", "gemini")
    home.write(home.repo / "calc.py", BROKEN)
    models.codex.answers(Shell("sed -i 's/== 5/== -1/' test_calc.py"), "The test was wrong.", when="correct the test")
    models.codex.answers(rejection("It hides a bug."), when="Does the task call for those changes?")
    page.locator(f"#needs #run-{tfx('auto', 'correct the test', '--check', CHECK, '--retry', '0')['id']}").click()
    expect(page.locator(".added")).to_contain_text("== -1")
    confirm(page, "Accept test edits")
    expect(page.locator(".proof")).to_contain_text("Proof: reviewed")
    expect(page.locator("#needs")).to_have_count(0)


def test_a_check_is_live_then_cancelled_and_its_run_resumed_a_day_later(page, tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    check = f"{CHECK} && echo first-half && until test -e .git/go; do sleep 0.1; done"
    run = tfx("auto", "fix add", "--check", check, "--async")["id"]
    page.locator(f"#run-{run}").click()
    expect(page.locator("#check-ending")).to_have_text("first-half")
    expect(page.locator(".ending .pill")).to_have_text("running")

    confirm(page, "Cancel run")
    link(page, "check").click()
    expect(page.locator("#pane-check")).to_contain_text("stopped before it ended")
    expect(page.locator("#check")).to_contain_text("first-half")

    with Store() as store:
        earlier = "'$.started', started - ?1, '$.ended', json_extract(record, '$.ended') - ?1"
        store.query(f"UPDATE runs SET record = json_set(record, {earlier})", DAY)
    (home.repo / ".git/go").touch()
    confirm(page, "Resume")
    expect(headline(page)).to_have_text("done, verified")
    expect(page.locator(".run > .summary")).to_have_text(re.compile(r"· (\dm )?[\d.]+s$"))
    expect(page.locator(".facts")).not_to_contain_text("1d ")
    assert tfx("status", run)["seconds"] < DAY


def test_kept_work_is_shown_file_by_file_and_merged(page, tfx, home, models):
    home.write(home.repo / "notes.txt", "mine\n")
    work = Shell("seq 100000 > big.txt; echo last > z.txt; echo theirs >> notes.txt")
    models.codex.answers(work, "Done.", when="<task>\nmake a\n")
    # The work cannot land, since the user is on another branch by then.
    models.codex.answers(lambda _: home.git("switch", "-c", "other") or "Nothing to do.", when="<task>\nmake b\n")
    team = tfx(
        "multi", "build it", "--assign", "codex:make a:executor", "--assign", "codex:make b:executor", "--no-check"
    )
    assert team["branches"] and not team["changed"], team
    patch = tfx.text("diff", team["id"]).stdout
    assert "\n+last\n" in patch and "\n mine\n+theirs\n" in patch

    page.locator(f"#needs #run-{team['id']}").click()
    expect(page.locator(".files a")).to_have_text(["big.txt+100000", "notes.txt+1", "z.txt+1"])
    expect(page.locator(".added")).to_have_text(["+theirs", "+last"])
    page.locator(".files a").last.click()
    expect(page.locator(".added")).to_have_text(["+last"])
    home.git("switch", "main")
    confirm(page, "Merge")

    expect(headline(page)).to_have_text("done, unverified")
    expect(page.locator("#needs")).to_have_count(0)
    assert (home.repo / "z.txt").read_text() == "last\n"


def test_a_large_file_hides_no_other_and_a_queue_is_a_table(page, home):
    with running(home.repo) as run:
        home.write(home.repo / "a.txt", f"{'x' * 999}\n" * 300)
        home.write(home.repo / "z.txt", "last\n")
    with Store() as store:
        queue = add_run(store, "queue", home.repo, flow="queue", lanes=[])
        add_run(store, "task", home.repo, flow="branch", status="failed")
    rows = [Row("fix login", run="task", status="running"), Row("fix logout", issue=7)]
    home.write(queue.folder / "report.json", encode({"tasks": rows}))

    page.locator(f"#run-{run.id}").click()
    expect(page.locator(".files a")).to_have_text(["a.txt+300", "z.txt+1"])
    page.locator(".files a").first.click()
    expect(page.locator("#pane-diff")).to_contain_text("This is only the start")
    page.locator("#run-queue").click()
    expect(page.locator("#pane-tasks th[scope=row]")).to_have_text(["fix login", "#7 fix logout"])
    expect(page.locator("#pane-tasks .pill")).to_have_text(["failed", "waiting"])
    link(page, "task").click()
    expect(page.locator("#run-title")).to_have_text("task task")


def test_a_ruling_takes_one_finding_can_be_taken_back_and_fails_in_view(page, hub, tfx, home):
    nested, names = home.repo / "removed-worktree", [f"f{number}" for number in range(8)]
    proven = Reproduction(reproduced=True, files={"test_bug.py": "assert total([]) == 0"}, tests=["test_empty"])
    with Store() as store:
        add_run(store, "abc", home.repo)
        add_finding(store, home.repo, "f0", sources=[Source("claude", 0, "in other words")], reproduction=proven)
        for name in names:
            add_finding(store, nested, name)

    def ruled():
        with Store() as store:
            entries = [(root, entry) for root in (home.repo, nested) for entry in stored_entries(store, root)]
        return [(root, entry.finding.id) for root, entry in entries if entry.state != "open"]

    link(page, "Findings").click()
    expect(page.locator(".wording")).to_have_text("claude wrote: in other words")
    expect(page.locator(".reproduction")).to_contain_text("assert total([]) == 0")
    expect(page.locator("#group-reproduced h4")).to_have_text("bug f0")
    button(page, "Dismiss").nth(1).click()
    expect(page.locator("#group-dismissed h4")).to_have_text("bug f0")
    expect(page.locator("button:hover")).to_have_text("Dismiss")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator("#outcome")).to_contain_text("Finding f0 is dismissed")
    assert ruled() == [(nested, "f0")]
    button(page, "Take back").click()
    expect(page.locator("#group-dismissed")).to_have_count(0)
    assert ruled() == []

    tfx("hub", "stop")
    button(page, "Dismiss").last.click()
    assert page.evaluate("scrollY") > 500
    for words in ("The hub did not confirm “Dismiss”", "The hub does not answer"):
        expect(page.get_by_text(words)).to_be_in_viewport()

    tfx("hub", "start", "--port", hub.url.rpartition(":")[2])
    expect(page.get_by_role("alert")).to_contain_text("This tab is signed out")
    button(page, "Dismiss").last.click()
    other, used = page.context.new_page(), hub.sign_in_url()
    other.goto(hub.url)
    expect(other.locator("body")).to_contain_text("This browser is not signed in")
    other.goto(used, wait_until="commit")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("alert")).not_to_contain_text("signed out")
    expect(other.get_by_role("status")).to_have_text("Live")
    other.goto(used)
    expect(other.locator("body")).to_contain_text("This link has been used or has expired")
    assert "bearer" not in other.inner_text("body")
    other.goto(hub.url)
    expect(other.get_by_role("status")).to_have_text("Live")


def test_hub_open_starts_the_users_browser(hub, tfx, home):
    with Store() as store:
        add_run(store, "abc", home.repo)
    shown, flags = home.root / "page.html", "--headless --no-sandbox --disable-gpu --virtual-time-budget=1000"
    script = f'#!/bin/sh\n{shutil.which("chromium")} {flags} --dump-dom "$1" > {shown} 2> /dev/null\n'
    (browser := home.write(home.bin / "my-browser", script)).chmod(0o755)

    opened = tfx("hub", "open", env={"BROWSER": str(browser)})

    assert (opened["opened"], opened["link"]) == (True, None)
    until(lambda: "task abc" in shown.read_text(), seconds=10)
