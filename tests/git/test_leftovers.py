"""What a run that did not finish leaves behind, and git in a copy of the work."""

from unittest import mock

import pytest

from rig.home import until
from rig.replies import Hang, Refuse, Write
from rig.runs import running
from rig.tfx import CHECK
from tfx_plugin.git import commits
from tfx_plugin.runs import gc, lookup
from tfx_plugin.runs.store import Store
from tfx_plugin.steps.proof.copies import copy_of
from tfx_plugin.steps.proof.work import CommitWork, Original


def test_git_in_the_copy_of_a_submodule_acts_on_the_copy(home):
    home.commit({"a": "1\n", "b": "1\n"})
    home.git("init", "--quiet", outer := home.root / "outer")
    home.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", home.repo, "inner", cwd=outer)
    root = home.write(outer / "inner/a", "mine\n").parent

    with copy_of(CommitWork(root, "HEAD"), home.root / "copy", {"b": Original(0o100644, b"copied\n")}) as copy:
        assert home.git("rev-parse", "--show-toplevel", cwd=copy).strip() == str(copy)
        assert home.git("show", f"{commits.working_tree(copy)}:b", cwd=copy) == "copied\n"
        home.git("checkout", "--", "a", cwd=copy)

    assert (root / "a").read_text() == "mine\n"


def test_gc_removes_the_refs_that_no_run_needs(home):
    home.commit({"a": ""})
    with running(home.repo, dies=True) as lost:
        for name in ("gone", lost.id):
            home.git("update-ref", f"refs/triflux/{name}", "HEAD")

    gc.collect(30, dry_run=True)
    assert len(home.git("for-each-ref", "refs/triflux").splitlines()) == 2
    gc.collect(30, dry_run=False)
    assert home.git("for-each-ref", "--format=%(refname)", "refs/triflux").split() == [f"refs/triflux/{lost.id}"]


def test_the_status_of_a_lost_run_does_not_wait_for_its_snapshot(home):
    with running(home.repo, dies=True) as run:
        home.write(home.repo / "a", "work\n")

    with mock.patch.object(lookup, "_GLANCE_SECONDS", 0), lookup.record_lock(run.record):
        (listed,) = lookup.latest_receipts(home.repo, 9)
        shown = lookup.wait_for_receipt(lookup.find_run(run.id, home.repo), 0)
    for receipt in (listed, shown):
        assert (receipt.status, receipt.changed) == ("lost", []) and "still being recorded" in receipt.notices[0]

    with Store() as store:
        until(lambda: store.get(run.id).status == "lost")
        assert store.get(run.id).changed == ["a"]


@pytest.mark.parametrize("status", ["failed", "cancelled"])
def test_the_test_edits_of_an_unfinished_run_are_not_the_users_until_committed(tfx, home, models, status):
    models.codex.answers(Write("test_calc.py", "pass\n"), Refuse(400) if status == "failed" else Hang())
    first = tfx("auto", "fix add", "--cli", "codex", "--check", CHECK, "--retry", "0", "--async")
    until(lambda: len(models.codex.requests) >= 2)
    assert tfx("wait" if status == "failed" else "cancel")["status"] == status

    assert "commit them" in tfx("auto", "fix add", "--race", "--check", CHECK)["error"]["fix"]
    if status == "cancelled":
        home.commit({})
        assert tfx("qa", "--check", CHECK)["proof"]["level"] == "passing"
        return
    models.claude.answers('{"approve": false, "reasons": "It tests nothing."}')
    qa = tfx("qa", "--check", CHECK)
    assert (qa["status"], qa["verified"], qa.noticed(first["id"])) == ("needs_input", False, True)
