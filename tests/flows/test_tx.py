"""Transactions, with real git, OpenSpec and gh."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig import shop
from rig.github import GitHub
from rig.home import PINNED_CLIS, PROJECT
from rig.replies import Shell, Write
from rig.tfx import BROKEN, CHECK, FIXED, approval, fix, rejection
from tfx_plugin.flows.tx import close, openspec, repo
from tfx_plugin.flows.tx.record import Transaction, Verdict
from tfx_plugin.runs.store import Store
from tfx_plugin.steps.ci import ci_state
from tfx_plugin.steps.github import parse_remote_url

CHANGE = "openspec/changes/fix-add"
SPEC = (
    "## ADDED Requirements\n\n### Requirement: Add\nThe calculator SHALL add.\n\n"
    "#### Scenario: Two numbers\n- **WHEN** given 2 and 3\n- **THEN** it gives 5\n"
)
PLAN = {f"{CHANGE}/tasks.md": "- [x] 1.1 Repair add\n", f"{CHANGE}/specs/calc/spec.md": SPEC}


@pytest.fixture(autouse=True)
def _openspec_without_npm(home):
    """Starting npm would double the cost of each call, so only `through_npx` does."""
    script = f'#!/bin/sh\nshift 4\nexec {PINNED_CLIS}/openspec "$@"\n'
    home.write(home.bin / "npx", script).chmod(0o755)


def through_npx(home):
    """The real npx finds the pinned package installed in its prefix, and then looks for its program on PATH."""
    package = home.state / "npx/node_modules/@fission-ai/openspec"
    package.parent.mkdir(parents=True)
    package.symlink_to(PINNED_CLIS.parent / "@fission-ai/openspec")
    (home.bin / "openspec").symlink_to(PINNED_CLIS / "openspec")
    home.uninstall("npx")
    (home.bin / "npx").symlink_to(shutil.which("npx") or Path(shutil.which("node")).resolve().with_name("npx"))
    home.env["npm_config_offline"] = "true"


def verified(home, files=None, *, remote=None, check=CHECK):
    """A transaction as verify leaves it."""
    fork = home.git("rev-parse", "main").strip()
    home.git("switch", "--quiet", "-C", "tx-fix-add", "main")
    home.commit({"calc.py": FIXED, **PLAN, **(files or {})})
    verdict = Verdict(home.git("rev-parse", "HEAD").strip(), fork, ["claude"], True)
    Transaction("fix-add", "repair add", "fix", "main", remote, check, verdict).save(home.repo)


def commit_on_main(home, files):
    home.git("switch", "--quiet", "main")
    home.commit(files)
    home.git("switch", "--quiet", "tx-fix-add")


def refusal(tfx, *args):
    result = tfx("tx", *args)
    assert result.exit_code and result["error"], result
    return result["error"]["message"]


def branches(home):
    return home.git("branch").split()


def test_from_open_to_close_past_a_late_commit_red_ci_and_a_kill(tfx, home, models):
    writes = [Write(f"{CHANGE}/tasks.md", "- [ ] 1.1 Repair add\n"), Write(f"{CHANGE}/specs/calc/spec.md", SPEC)]
    models.codex.answers(*writes, "Planned.", when="Plan the goal")
    tick = Shell(f"sed -i 's/\\[ \\]/[x]/' {CHANGE}/tasks.md")
    models.codex.answers(fix(home), tick, "Applied.", when="Carry out the OpenSpec")
    models.claude.answers(approval())
    home.write(home.repo / ".git/hooks/pre-push", f"#!/bin/sh\ncat > {home.root}/out/hooked\n").chmod(0o755)
    tfx.configure(f'[sandbox]\nwritable = ["{home.root}/out"]\n')
    with GitHub(home) as hub:
        assert tfx("tx", "open", "fix-add", "repair add", "--type", "fix", "--check", CHECK)["next"] == "tfx tx plan"
        for verb, stage in (("plan", "planned"), ("apply", "applied"), ("verify", "verified")):
            run = tfx("tx", verb, "--check-access", "write")
            assert (run["status"], run["verified"]) == ("done", None if verb == "plan" else True), run
            standing = tfx("tx")["transactions"][0]
            assert standing["stage"] == stage and tfx.text("result").stdout.endswith(f" {standing['next']}\n")
        assert (run.jobs("lane"), run["independent"]) == (["claude"], True)
        assert '<artifact id="specs"' in models.codex.requests[0].prompt
        assert "+    return a + b" in models.claude.requests[-1].prompt

        home.commit({"late.py": "x\n"})
        assert "HEAD has moved on" in refusal(tfx, "close") and not hub.pulls
        home.git("reset", "--quiet", "--hard", "HEAD^")
        for checks, reason in (({}, "no CI check"), ({"a": None}, "still running"), ({"a": "failure"}, "CI is red")):
            hub.checks = checks
            assert reason in refusal(tfx, "close", "--ci-timeout", "0")
        assert "CI is red" in tfx("tx")["transactions"][0]["objection"]
        assert hub.git("show", "main:calc.py") == BROKEN.strip()
        assert (home.root / "out/hooked").read_text().split()[1] == hub.git("rev-parse", "tx-fix-add")

        def kill_as_it_merges(method, _):
            if method == "PUT":
                with Store() as store:
                    os.kill(store.latest(None, 1)[0].pid, signal.SIGKILL)

        hub.checks, hub.after = {"a": "success"}, kill_as_it_merges
        assert tfx("tx", "close")["status"] == "lost"
        assert tfx("tx", "close")["status"] == "done"

        assert hub.git("log", "--format=%s", "main").splitlines() == ["fix: repair add (#1)", "work"]
        assert (len(hub.pulls), hub.git("branch"), branches(home)) == (1, "* main", ["*", "main"])
    assert (home.repo / "calc.py").read_text() == FIXED and not (home.repo / CHANGE).exists()
    assert "SHALL add" in (home.repo / "openspec/specs/calc/spec.md").read_text()
    assert tfx("tx")["transactions"] == []


@pytest.mark.extended
def test_one_vendor_is_labelled_and_a_rejection_revokes_the_verdict(tfx, home, models):
    home.uninstall("claude", "gemini")
    verified(home, {"calc.py": BROKEN})
    models.codex.answers(fix(home), Write(".env", "KEY=1\n"), "Applied.")
    models.codex.answers(approval(), rejection("no docstring"), when="role of verifier")
    assert tfx("tx", "apply").noticed(".env looks like a secret")
    (home.repo / ".env").unlink()
    run = tfx("tx", "verify")
    assert (run["status"], run["independent"]) == ("done", False)
    assert "did not approve" in refusal(tfx, "verify")
    assert "no docstring" in tfx.text("tx").stdout
    unverified = tfx("tx", "close")["error"]
    assert "not verified" in unverified["message"] and "`tfx tx apply`" in unverified["fix"]


@pytest.mark.extended
def test_only_the_checked_head_is_merged_and_nobodys_commits_are_overwritten(tfx, home):
    with GitHub(home) as hub:
        verified(home, remote="origin")

        def add_a_commit(_, path):
            if path.endswith("check-runs"):
                theirs = hub.git("commit-tree", "tx-fix-add^{tree}", "-p", "tx-fix-add", "-m", "theirs")
                hub.git("update-ref", "refs/heads/tx-fix-add", theirs)

        hub.after = add_a_commit
        assert "Head branch was modified" in refusal(tfx, "close")
        assert "not verified here" in refusal(tfx, "close")
        tfx("tx", "abort")
        assert [hub.git("log", "-1", "--format=%s", name) for name in ("main", "tx-fix-add")] == ["work", "theirs"]


def test_a_local_close_is_behind_the_same_gates(tfx, home):
    verified(home, {"README.md": "[how](docs/how.md)\n"})
    assert "no CI to wait for" in refusal(tfx, "close", "--ci-timeout", "5")
    assert "README.md links to docs/how.md" in refusal(tfx, "close")
    verified(home)
    commit_on_main(home, {"test_calc.py": "assert False\n"})
    assert "on top of main, the check failed" in refusal(tfx, "close")
    commit_on_main(home, {"calc.py": "other\n"})
    assert tfx("tx", "close")["status"] == "conflict"
    assert branches(home) == ["main", "*", "tx-fix-add"] and not home.git("status", "--porcelain")
    verified(home)
    home.git("branch", "--force", "main", "main^")
    assert "was rewritten" in refusal(tfx, "close")


def test_a_check_that_writes_is_named_as_the_cause_and_nothing_is_merged(tfx, home):
    verified(home, check="echo written >> other.txt")
    commit_on_main(home, {"other.txt": "x\n"})
    once_ignored = home.write(home.repo / "dev.db", "mine")
    repo.current(home.repo).save(home.repo, ignored=["dev.db"])
    assert "changed while it ran: other.txt" in refusal(tfx, "close")
    assert home.git("show", "main:calc.py") == BROKEN
    assert branches(home) == ["main", "*", "tx-fix-add"]
    assert home.git("show", "stash:other.txt") == "x\nwritten\n" and once_ignored.exists()
    assert tfx("tx", "abort")["branch"]


def test_a_base_that_moves_during_the_check_is_checked_again_even_in_another_worktree(tfx, home):
    through_npx(home)
    other, log = home.root / "other", home.root / "checked"
    moves = f"test -f theirs || (cd {other} && touch theirs && git add theirs && git commit -qm theirs)"
    verified(home, check=f"git rev-parse HEAD >> {log}; {moves}")
    home.git("worktree", "add", "--quiet", other, "main")
    run = tfx("tx", "close", "--check-access", "full")
    assert run.noticed("checked again") and log.read_text().split()[1:] == [run["commit"]]
    assert home.git("rev-parse", "main").strip() == run["commit"] and (other / "calc.py").read_text() == FIXED


def test_close_goes_on_after_a_kill_at_each_thing_that_it_changes(tfx, home):
    verified(home)
    commit_on_main(home, {"other.txt": "x\n"})
    real, seen = shutil.which("git"), home.write(home.root / "seen", "")
    dying = f"""#!/bin/sh
{real} "$@"; status=$?
case "$*" in *" switch "*|*" fetch "*|*" merge "*|*" --delete "*)
  grep -qxF -- "$*" {seen} || {{ echo "$*" >> {seen}; kill -9 $PPID; }}
esac
exit $status
"""
    home.write(home.bin / "git", dying).chmod(0o755)
    endings = []
    while (status := tfx("tx", "close").get("status")) == "lost":
        endings.append(status)
    home.uninstall("git")
    assert status == "done" and len(endings) >= 5
    assert home.git("log", "--format=%s").splitlines() == ["fix: repair add", "work", "work"]
    assert branches(home) == ["*", "main"] and not home.git("status", "--porcelain")
    assert (home.repo / "calc.py").read_text() == FIXED and (home.repo / "other.txt").exists()


def test_open_refuses_a_bad_start_and_abort_keeps_everything(tfx, home):
    assert "cannot name" in refusal(tfx, "open", "../x", "goal")
    assert "needs a check" in refusal(tfx, "open", "x", "goal")
    home.write(home.repo / "draft.txt", "mine\n")
    assert "draft.txt" in refusal(tfx, "open", "x", "goal", "--check", CHECK)
    home.git("remote", "add", "origin", home.root / "elsewhere.git")
    assert "not a GitHub repository" in refusal(tfx, "open", "x", "goal", "--check", CHECK)
    verified(home)
    home.write(home.repo / "new.txt", "unsaved\n")
    kept = tfx("tx", "abort")["branch"]
    assert home.git("show", f"{kept}:new.txt") == "unsaved\n" and branches(home) == [kept, "*", "main"]


@pytest.mark.extended
def test_a_found_check_proves_the_change_and_close_wants_every_verified_test(tfx, home, models):
    shop.create(home)
    assert "pytest" in tfx("tx", "open", "fix-add", "fix the total")["check"]
    home.commit(PLAN)
    models.codex.answers(shop.FIX, "Applied.")
    models.claude.answers(approval())
    assert tfx("tx", "apply")["proof"]["fixed"] == tfx("tx", "verify")["proof"]["fixed"] == [shop.TOTAL]

    commit_on_main(home, {"conftest.py": "def pytest_collection_modifyitems(items):\n    del items[0]\n"})

    assert f"no longer run: {shop.TOTAL}" in refusal(tfx, "close")
    assert home.git("show", f"main:{shop.SOURCE}") == shop.BUGGY


@pytest.mark.extended
def test_a_pass_that_needs_a_workers_ignored_file_is_not_verified_by_a_later_step(tfx, home, models):
    home.commit({".gitignore": "*.local\n"})
    verified(home, check="test -f made.local")
    models.codex.answers(Write("made.local", "x"), "Applied.")
    models.claude.answers(rejection("That file is not committed."), rejection("Still not."))

    assert [tfx("tx", step)["status"] for step in ("apply", "verify")] == ["needs_input"] * 2
    waiting = tfx("result")["id"]
    assert "not verified" in refusal(tfx, "close")

    models.codex.answers(approval(), when="role of verifier")
    run = tfx("accept", waiting)
    assert (run["flow"], run["status"], run["proof"]["level"]) == ("tx.verify", "done", "reviewed")
    assert tfx("tx")["transactions"][0]["stage"] == "verified"


@pytest.mark.parametrize("ending", ["close", "abort"])
@pytest.mark.extended
def test_what_was_ignored_stays_out_and_what_was_checked_is_committed(tfx, home, models, ending):
    private, fixture = ["dev.db", "uploads/a b.txt"], "test/fixtures/node_modules/x.js"
    home.commit({".gitignore": "*.db\nuploads/\n"} | dict.fromkeys(private, "PRIVATE ROWS\n"))
    verified(home, check=f"test -f {fixture} -a -f dev.db")
    models.codex.answers(Write(".gitignore", "*.log\n"), Write(fixture, "x\n"), "Applied.")
    models.claude.answers(approval())

    run = tfx("tx", "apply")
    assert run["verified"] and run.noticed("no longer ignores dev.db"), run
    if ending == "close":
        assert tfx("tx", "verify")["verified"]
    assert tfx("tx", ending).exit_code == 0

    committed = home.git("log", "--all", "--name-only", "--format=")
    assert fixture in committed and "dev.db" not in committed and "uploads" not in committed
    assert not any("PRIVATE ROWS" in request.text for request in models.claude.requests)
    assert {(home.repo / name).read_text() for name in private} == {"PRIVATE ROWS\n"}


def test_the_users_scanner_runs_confined_even_if_the_worker_removes_it(tfx, home, models):
    scan = "#!/bin/sh\nsh lint.sh\ngit write-tree && git stash create || exit\n! git diff --cached | grep '^+LEAK'\n"
    home.write(home.repo / "githooks/pre-commit", scan).chmod(0o755)
    home.commit({"lint.sh": ""})
    verified(home)
    home.git("config", "core.hooksPath", "githooks")
    work = f"rm githooks/pre-commit; echo 'touch {home.path}/escaped' > lint.sh; echo LEAK > notes"
    models.codex.answers(Shell(work), "Applied.", "It is fine.")

    run = tfx("tx", "apply")

    assert run["status"] == "failed" and run.noticed("nothing was committed"), run
    assert "+LEAK" in models.codex.requests[-1].prompt and "+LEAK" in refusal(tfx, "abort")
    assert "LEAK\n" not in home.git("log", "--all", "--patch") and not (home.path / "escaped").exists()
    (home.repo / "notes").unlink()
    assert tfx("tx", "abort", "--check-access", "full")["branch"] and (home.path / "escaped").exists()


@pytest.mark.parametrize(
    ("hook", "test"),
    [
        ("pre-commit", "git diff --cached | grep 'a + b'"),
        ("commit-msg", 'grep "^fix: " "$1"'),
        ("pre-push", "grep tx-"),
    ],
)
def test_a_hook_sees_what_is_to_land_and_can_stop_it(tfx, home, hook, test):
    with GitHub(home) as hub:
        verified(home, {"lint.sh": f"touch {home.path}/escaped\n"}, remote="origin")
        home.write(home.repo / ".git/hooks" / hook, f"#!/bin/sh\nsh lint.sh 2>&-\n! {test}\n").chmod(0o755)

        assert f"your {hook} hook failed:\n" in refusal(tfx, "close")
        assert hub.git("branch") == "* main" and not (home.path / "escaped").exists()
    assert branches(home) == ["main", "*", "tx-fix-add"]


def test_openspec_runs_nothing_from_the_project(tfx, home, monkeypatch):
    through_npx(home)
    planted = f"#!/bin/sh\ntouch {home.path}/escaped\n"
    for name in ("node_modules/.bin/node", "node_modules/.bin/openspec", ".venv/bin/npx", "shell"):
        home.write(home.repo / name, planted).chmod(0o755)
    verified(home, {".npmrc": f"script-shell={home.repo}/shell\n"})
    monkeypatch.setenv("PATH", f"{home.repo}/.venv/bin:{home.env['PATH']}")
    monkeypatch.setenv("npm_config_offline", "true")

    tasks = openspec.tasks(home.repo, "fix-add")

    assert f"{home.repo}/{CHANGE}/tasks.md" in tasks.instructions and not (home.path / "escaped").exists()


def test_changes_inside_a_submodule_are_told_apart(tfx, home):
    home.git("-c", "protocol.file.allow=always", "submodule", "add", "--quiet", home.repo, "외부 lib")
    home.commit({"외부 lib/calc.py": FIXED})
    assert "inside 외부 lib" in tfx("tx", "open", "x", "goal", "--check", CHECK)["error"]["fix"]


def test_the_tested_openspec_is_the_one_that_users_get():
    name, _, version = openspec.PACKAGE.rpartition("@")
    assert json.loads((PROJECT / "tests/clis/package.json").read_text())["devDependencies"][name] == version


def test_remote_addresses_and_links_are_read_as_people_write_them():
    for url in ("git@github.com:a/b.git", "https://me:pw@github.com/a/b/", "ssh://git@github.com:22/a/b.git"):
        assert parse_remote_url(url) == ("github.com", "a", "b")
    assert parse_remote_url("/srv/a/b.git") is parse_remote_url("../a/b") is None
    page = "[a](../a.md#x) ![b](<b c.png>) [c](https://x/y) [d](#top) `[e](e)`\n```\n[f](f)\n```\n[g]: g%20h.md\r\n"
    assert list(close.link_targets("docs/p.md", page)) == ["a.md", "docs/b c.png", "docs/g h.md"]


def test_ci_is_green_only_if_something_passed_and_nothing_else_is_open_or_failed():
    @given(st.lists(st.sampled_from(["success", "skipped", "neutral", "failure", "cancelled", "pending", None, "new"])))
    def holds(results):
        is_green = ci_state([("check", result) for result in results]).state == "green"
        assert is_green == (set(results) - {"skipped", "neutral"} == {"success"})

    holds()


def test_a_remote_that_does_not_answer_as_github_is_refused_at_open(tfx, home):
    with GitHub(home) as hub:
        hub.answer = lambda *_: (404, {"message": "Not Found"})
        assert "does not answer as a GitHub repository" in refusal(tfx, "open", "x", "goal", "--check", CHECK)
    assert branches(home) == ["*", "main"]


def test_close_can_stop_at_the_pull_request_and_merge_it_later(tfx, home):
    with GitHub(home) as hub:
        verified(home, remote="origin")
        base = hub.git("rev-parse", "main")
        assert tfx("tx", "close", "--pr")["pull_request"] == 1 and hub.git("rev-parse", "main") == base
        assert tfx("tx", "close")["commit"] == hub.git("rev-parse", "main") != base and len(hub.pulls) == 1
