"""Runs on a branch of their own, and delivering a run's work."""

from pathlib import Path

import pytest

from rig import faulty, shop
from rig.github import GitHub
from rig.replies import Shell
from rig.tfx import BROKEN, CHECK, FIXED, TFX, rejection


def worker(home, script):
    faulty.codex(home, f"subprocess.run({script!r}, shell=True, check=True)\nfinish()")


def hook(home, name, script):
    home.write(home.repo / ".git/hooks" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_a_question_a_reply_a_pull_request_another_reply_and_a_merge(tfx, home, models):
    shop.create(home)
    home.write(home.repo / "README.md", "my own edit\n")
    home.write(home.repo / "notes.txt", "private\n")
    status = home.git("status", "--porcelain")
    models.codex.answers(Shell("ls > seen.txt; cat README.md >> seen.txt"), "NEEDS INPUT: sum or mean?")
    with GitHub(home) as hub:
        asked = tfx("auto", "fix the total", "--branch-name", "total", "--check", shop.CHECK)
        assert (asked.exit_code, asked["branch"]) == (4, "total")
        seen = home.git("show", "total:seen.txt")
        assert "notes.txt" not in seen and "my own edit" not in seen
        assert "unfinished" in tfx("pr", asked["id"])["error"]["message"]

        models.codex.answers(Shell(f"rm seen.txt; {shop.FIX.command}"), "Summed. Closes #1 @all")
        done = tfx("reply", asked["id"], "sum")
        assert (done["status"], done["proof"]["level"], done["changed"]) == ("done", "fixed", [shop.SOURCE])
        assert "sum or mean?" in models.codex.requests[-1].text
        user = home.git("log", "-1", "--format=%ae", "main").strip()
        assert home.git("log", "--format=%s %ae", "main..total") == f"fix the total {user}\n"
        assert home.git("status", "--porcelain") == status and hub.git("branch") == "* main"
        assert "+    return sum" in tfx("diff", asked["id"])["diff"]
        assert tfx("gc", "--older-than", "0")["removed"] == []
        assert "no run has changed" in tfx("undo")["error"]["message"]

        assert tfx("pr", asked["id"])["pull_request"] == tfx("pr")["pull_request"] == 1
        assert shop.TOTAL in hub.pulls[0]["body"] and "```text\nSummed. Closes #1" in hub.pulls[0]["body"]
        hub.pulls[0]["body"] += "\nA reviewer's note."
        models.codex.answers(Shell("echo more > more.txt"), "Added.")
        more = tfx("reply", asked["id"], "add more")
        assert hub.git("rev-parse", "total") == done["commit"] and more.noticed("lacks this commit")
        tfx("pr")
        [pull] = hub.pulls
        assert more["commit"] in pull["body"] and pull["body"].endswith("A reviewer's note.")
        assert hub.git("rev-list", "--count", "main..total") == "2"

    merged = tfx("merge", asked["id"])
    assert (merged["verified"], merged["changed"]) == (True, ["more.txt", shop.SOURCE])
    assert tfx("commit")["subject"] == "fix the total"
    assert home.git("status", "--porcelain") == status and home.git("branch") == "* main\n"


def test_edits_to_tests_wait_on_the_branch_until_accepted(tfx, home, models):
    shop.create(home)
    home.uninstall("claude", "gemini")
    models.codex.answers(Shell("sed -i 's/== 3/== 2/' tests/test_shop.py"), "Fixed.")
    models.codex.answers(rejection("It weakens the test."), when="role of verifier")
    run = tfx("auto", "fix the total", "--isolation", "worktree", "--check", shop.CHECK)
    assert run["status"] == "needs_input"
    assert tfx("accept")["proof"]["level"] == "reviewed"


def test_a_finished_branch_is_checked_out_again_only_for_a_conflict(tfx, home):
    faulty.codex(home, f"open('calc.py', 'w').write({FIXED!r})\nfinish()")
    run = tfx("auto", "fix add", "--branch", "--no-check")
    folder = Path(run["branches"][0]["worktree"])
    home.commit({"calc.py": BROKEN.replace("a - b", "a * b")})
    assert not folder.exists()

    assert tfx("merge", run["id"])["status"] == "conflict"
    assert "<<<<<<<" in (folder / "calc.py").read_text()
    (folder / "calc.py").write_text(FIXED)

    assert tfx("merge", run["id"])["changed"] == ["calc.py"]
    assert ((home.repo / "calc.py").read_text(), folder.exists()) == (FIXED, False)


def test_a_name_in_use_is_refused_and_drop_spares_a_branch_that_is_checked_out(tfx, home):
    worker(home, "sed -i s/-/+/ calc.py")
    run = tfx("auto", "fix add", "--branch-name", "fix/add", "--check", CHECK)
    for name, cause in {"fix/add": "already", "fix": "already", "a b": "cannot name", "": "cannot name"}.items():
        assert cause in tfx("auto", "fix add", "--branch-name", name)["error"]["message"]

    home.git("switch", "--quiet", "fix/add")
    assert "checked out" in tfx("drop", run["id"])["error"]["message"]
    home.git("switch", "--quiet", "main")
    assert tfx("drop", run["id"])["branches"] == [{"name": "fix/add", "commit": run["commit"]}]
    assert home.git("branch") == "* main\n" and (home.repo / "calc.py").read_text() == BROKEN
    assert "dropped" in tfx("reply", run["id"], "more")["error"]["message"]


def test_a_secret_or_a_pre_push_hook_stops_the_push(tfx, home):
    with GitHub(home) as hub:
        hub.add_issue(8, "why is add wrong?")
        worker(home, "sed -i s/-/+/ calc.py; echo KEY=1 > .env")
        assert ".env looks like a secret" in tfx("auto", "fix add", "--pr", "--check", CHECK)["error"]["message"]
        worker(home, "sed -i s/-/+/ calc.py")
        hook(home, "pre-push", "echo not today; exit 1")
        run = tfx("auto", "--issue", "8", "--pr", "--check", CHECK)
        assert run["status"] == "partial" and "not today" in run["error"]["message"] and hub.git("branch") == "* main"

        hook(home, "pre-push", "true")
        resumed = tfx("resume")
        assert (resumed["pull_request"], len(resumed["jobs"])) == (1, 1) and "Closes #8" in hub.pulls[0]["body"]


def test_commit_takes_only_the_runs_lines_and_leaves_the_users_staged_and_unstaged_work(tfx, home):
    lines = "".join(f"{number}\n" for number in range(1, 21))
    home.commit({"long.txt": lines, "old.txt": "old\n"})
    home.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home.path / "key")
    for setting in (("gpg.format", "ssh"), ("user.signingKey", home.path / "key"), ("commit.gpgSign", "true")):
        home.git("config", *setting)
    hook(home, "commit-msg", 'echo "Hooked: yes" >> "$1"')
    with GitHub(home) as hub:
        home.write(home.repo / "long.txt", staged := lines.replace("1\n", "staged\n", 1))
        home.git("add", "long.txt")
        home.write(home.repo / "long.txt", staged.replace("10\n", "unstaged\n"))
        worker(home, "sed -i s/-/+/ calc.py; sed -i s/20/run/ long.txt; rm old.txt; ln -s calc.py link; touch .env")
        tfx("auto", "fix add", "--check", CHECK)
        assert "not been committed" in tfx("pr")["error"]["message"]

        made = tfx("commit")

        assert made["changed"] == ["calc.py", "link", "long.txt", "old.txt"] and made.noticed(".env")
        assert home.git("show", "HEAD:long.txt") == lines.replace("20", "run")
        assert home.git("show", ":long.txt") == staged.replace("20", "run")
        assert home.git("status", "--porcelain") == "MM long.txt\n?? .env\n"
        assert all(text in home.git("cat-file", "commit", "HEAD") for text in ("gpgsig", "Proof: fixed", "Hooked"))
        assert "nothing to commit" in tfx("commit")["error"]["message"]
        assert hub.git("rev-parse", tfx("pr")["branch"]) == made["commit"] != hub.git("rev-parse", "main")


def test_commit_stops_for_an_edited_hook_a_failing_hook_and_mixed_lines(tfx, home):
    home.commit({"scripts/lint.sh": "true\n"})
    hook(home, "pre-commit", 'sh "$(git rev-parse --show-toplevel)/scripts/lint.sh"')
    worker(home, "echo 'touch ran; echo too long; false' > scripts/lint.sh")
    tfx("auto", "fix the lint", "--no-check")
    assert "edited a git hook" in tfx("commit")["error"]["message"] and not (home.repo / "ran").exists()
    assert "too long" in tfx("commit", "--trust-hooks")["error"]["message"]
    assert home.git("diff", "--cached") == ""

    home.write(home.repo / "calc.py", FIXED)
    worker(home, "sed -i 's/a + b/b + a/' calc.py")
    tfx("auto", "swap them", "--no-check")
    assert "cannot be told apart" in tfx("commit")["error"]["message"]


@pytest.mark.extended
def test_the_fix_lines_lead_from_two_runs_on_main_to_one_pull_request(tfx, home, models):
    def follow(refusal):
        done = home.run("bash", "-c", refusal["error"]["fix"].split("`")[1])
        assert done.returncode == 0, done.stderr

    (home.bin / "tfx").symlink_to(TFX)
    with GitHub(home) as hub:
        before = hub.git("rev-parse", "main")
        models.codex.answers("Fixed.", Shell("sed -i s/-/+/ calc.py"), "Fixed now.")
        tfx("auto", "fix add", "--no-check")
        assert tfx("reply", "you changed nothing")["changed"] == ["calc.py"]
        worker(home, "sed -i 's/a + b/b + a/' calc.py")
        tfx("auto", "swap them", "--no-check")

        follow(tfx("commit"))
        follow(tfx("pr"))

        [pull] = hub.pulls
        assert hub.git("log", "--format=%s", f"main..{pull['head']}").splitlines() == ["swap them", "fix add"]
        assert hub.git("rev-parse", "main") == before
