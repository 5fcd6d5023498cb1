"""The loop's check is judged by the user's tests, as they were at launch."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rig import shop
from rig.home import until
from rig.replies import Refuse
from rig.tfx import BROKEN, CALCULATOR, CHECK, FIXED, approval, rejection
from tfx_plugin.hooks import session_files
from tfx_plugin.hooks.loop import tree
from tfx_plugin.hooks.loop.store import LoopStore

TEST = CALCULATOR["test_calc.py"]


def copies(home):
    return sorted(path.name for name in ("start*", "copies") for path in (home.state / "loops/A").glob(name))


def test_a_skipped_test_is_no_pass_and_a_fix_is(session, home):
    shop.create(home)
    session.launch(f"check: {shop.CHECK}")
    source = home.repo / shop.SOURCE
    source.write_text(shop.BUGGY.replace("return max(prices)", "import pytest; pytest.skip()"))
    skipped = session.check(lambda _: None)
    assert (skipped.passed, skipped.proof.level, skipped.proof.no_longer_run) == (False, "none", [shop.TOTAL])
    assert "only the user can accept" in skipped.summary

    source.write_text(shop.RIGHT)
    fixed = session.check()
    assert (fixed.passed, fixed.proof.level, fixed.proof.fixed) == (True, "fixed", [shop.TOTAL])


def test_a_check_that_runs_no_test_is_no_pass(session, home):
    shop.create(home, **{"tests/test_shop.py": "import pytest\n\n\ndef test_later():\n    pytest.skip()\n"})
    session.launch(f"check: {shop.CHECK}")
    assert session.check().summary.startswith("The check ran no test.")


def test_an_emptied_test_does_not_end_the_loop_even_when_committed(session, home):
    session.launch(f"check: {CHECK}")
    home.commit({"test_calc.py": ""})
    session.stop()
    session.advise("done")
    assert "edits to test_calc.py; nobody approved" in session.check().summary
    assert "round 2" in session.stop()


def test_another_vendor_is_asked_once_about_the_same_edits(session, tfx, home, models):
    session.launch(f"check: {CHECK}")
    home.write(home.repo / "test_calc.py", "")
    models.codex.answers(Refuse(400))
    models.gemini.answers(Refuse(400))
    models.claude.answers(Refuse(400))
    assert "nobody could review" in tfx("loop", "check")["summary"]

    models.codex.requests.clear()
    models.codex.answers(rejection("It tests nothing."), approval())
    for _ in range(2):
        refused = tfx("loop", "check")
        assert refused.exit_code == 1 and "codex did not approve: It tests nothing." in refused["summary"]
    (request,) = models.codex.requests
    assert "Add up." in request.prompt and "-assert add(2, 3) == 5" in request.prompt

    home.write(home.repo / "test_calc.py", TEST.replace("5", "-1"))
    approved = tfx("loop", "check")
    assert (approved["passed"], approved["proof"]["level"]) == (True, "reviewed")
    home.write(home.repo / "calc.py", f"# Subtracts.\n{BROKEN}")
    assert session.check().passed


@pytest.mark.parametrize("name", ["test_calc.py", "test_new.py"])
def test_a_test_that_was_uncommitted_at_launch_is_the_users(session, home, name):
    mine = home.write(home.repo / name, TEST.replace("5", "6"))
    session.launch(f"check: python3 -B {name}")
    home.write(home.repo / "calc.py", BROKEN.replace("-", "*"))
    assert session.check().proof.level == "fixed"

    home.write(home.repo / "calc.py", FIXED)
    mine.write_text(TEST)
    assert f"edits to {name}" in session.check().summary


def test_an_edit_to_a_test_that_was_too_large_to_keep_is_no_pass(session, home, monkeypatch):
    monkeypatch.setattr(tree, "MAX_SAVED_BYTES", 1000)
    large = home.write(home.repo / "test_calc.py", TEST + "#" * 1000)
    session.launch(f"check: {CHECK}")
    home.write(home.repo / "calc.py", FIXED)
    assert session.check().passed
    large.write_text("")
    assert "test_calc.py changed, and there was no room" in session.check().summary


def test_a_cancelled_baseline_is_not_kept(session, home):
    home.commit({".gitignore": "slow\n"})
    slow = home.write(home.repo / "slow", "")
    session.launch("check: test ! -e slow || { echo began; sleep 600; }")
    log = home.state / "loops/A/baseline.log"
    with ThreadPoolExecutor() as pool:
        checking = pool.submit(session.check)
        try:
            until(lambda: log.exists() and "began" in log.read_text())
        finally:
            LoopStore("A").switch_off()
        assert checking.result().summary == "The check was cancelled."
    slow.unlink()
    session.type("on")
    assert session.check().proof.level == "passing"


def test_the_check_is_sandboxed_unless_the_user_widens_it(session, tfx, home, monkeypatch):
    monkeypatch.setenv("MY_API_TOKEN", "made-up")
    session.launch('check: echo "token=$MY_API_TOKEN."; touch ~/outside')
    assert "token=." in session.check().output
    assert not (home.path / "outside").exists()
    tfx.configure('check_access = "full"\n')
    assert session.check().passed and (home.path / "outside").exists()


def test_without_a_sandbox_nothing_runs_and_the_fix_names_the_setting(session, tfx, home):
    session.launch("check: touch ran")
    home.write(
        home.bin / "bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n"
    ).chmod(0o755)
    fix = tfx("loop", "check")["error"]["fix"]
    assert 'check_access = "full"' in fix and "--check-access" not in fix
    assert not (home.repo / "ran").exists()


def test_the_saved_copies_last_while_the_loop_can_go_on(session, home):
    home.write(home.repo / "calc.py", FIXED)
    session.launch(f"check: {CHECK}")
    assert session.check().passed
    session.type("off")
    assert copies(home) == ["copies", "start", "start.json"]
    session.type("on")
    session.stop()
    session.advise("done")
    session.stop()
    assert (session.status, copies(home)) == ("done", [])


def test_the_saved_copies_of_an_abandoned_loop_are_pruned_after_its_deadline(session, home, monkeypatch):
    session.launch(f"check: {CHECK}\nhours: 72")
    session.type("off")
    now = time.time()
    for days, left in ((2, ["start", "start.json"]), (4, [])):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        session_files.prune()
        assert copies(home) == left


def test_nothing_is_saved_through_a_folder_that_became_a_link(session, home):
    home.commit({"data/a": "old\n"})
    elsewhere = (home.repo / "data").rename(home.root / "elsewhere")
    os.symlink(elsewhere, home.repo / "data")
    assert "the loop is on" in session.launch("check: true")["systemMessage"]
    assert (home.state / "loops/A/start/data").is_symlink()
    assert session.check().passed and (elsewhere / "a").read_text() == "old\n"
