"""The rules, folders and programs that the core gives to a lane, whichever lane it is."""

import dataclasses
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.runs import running
from rig.tfx import CHECK, fix
from tfx_plugin.config import settings
from tfx_plugin.lanes import Launch, lane_for
from tfx_plugin.runs import house_rules, job
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.state import programs


@pytest.fixture
def given_to(tfx, home, monkeypatch):
    """Runs a job whose process is `command`, and returns what its lane was given."""
    monkeypatch.setattr(AvailableLanes, "billing", lambda *_: "api")

    def start(run, lane="codex", role="executor", cwd=None, loads=(), notices=(), command=":", **fields):
        tasks = []

        def launch(task):
            tasks.append(task)
            return Launch(["/bin/sh", "-c", command], b"", task.env | task.shell_env, task.model, None, notices=notices)

        monkeypatch.setattr(lane_for(lane), "launch", launch)
        monkeypatch.setattr(lane_for(lane), "instruction_files", lambda _: [home.repo / name for name in loads])
        ctx = RunContext(run, AvailableLanes(settings.load(home.repo)))
        request = dataclasses.replace(job_request(ctx, "work", role, lane=lane, task="work", cwd=cwd), **fields)
        job.run_job(run, ctx.lanes, request, request.options[0])
        return tasks[0]

    return start


def test_rules_come_from_the_top_down_and_not_from_other_folders(given_to, home):
    rules = {"CLAUDE.md": "rule-top", "a/GEMINI.md": "rule-a", "b/AGENTS.md": "rule-b", ".claude/rules/x.md": "rule-x"}
    home.commit(rules | {".claude/rules/go.md": "---\npaths:\n- '*.go'\n---\nrule-go"})
    with running(home.repo) as run:
        task = given_to(run, cwd=home.repo / "a")
        continued = given_to(run, follows=job.Conversation("codex", "s"), follow_up="Go on.")
    assert task.top == home.repo and task.prompt.startswith("You are") and task.prompt.endswith("</task>")
    assert task.prompt.index("rule-top") < task.prompt.index("rule-a") < task.prompt.index("rule-x")
    assert "rule-b" not in task.prompt and "rule-go" not in task.prompt and "rules/go.md" in task.prompt
    assert (continued.prompt, continued.top) == ("Go on.", None)


@pytest.mark.parametrize("claude_md", ["@AGENTS.md", "use-tabs \n", Path("AGENTS.md")])
def test_the_same_rules_are_not_given_twice(given_to, home, claude_md):
    if isinstance(claude_md, Path):
        (home.repo / "CLAUDE.md").symlink_to(claude_md)
    home.commit({"AGENTS.md": "use-tabs"} | ({} if isinstance(claude_md, Path) else {"CLAUDE.md": claude_md}))
    with running(home.repo) as run:
        for role in ("executor", "verifier"):
            prompts = [given_to(run, role=role, loads=loads).prompt for loads in ([], ["AGENTS.md"], ["CLAUDE.md"])]
            assert [prompt.count("use-tabs") for prompt in prompts] == [1, 0, 0]


@pytest.mark.parametrize("role", ["executor", "verifier"])
def test_private_files_reach_no_other_vendor_and_outside_ones_nobody(given_to, home, role):
    outside = home.write("notes.md", "secret-outside")
    (home.repo / "AGENTS.md").symlink_to(outside)
    (home.repo / "GEMINI.md").symlink_to(".env")
    home.commit(
        {
            ".gitignore": ".env\nmine.md\n",
            ".env": "secret-env",
            "mine.md": "private-import",
            "CLAUDE.local.md": "private-local",
            "denied.md": "secret-denied",
            ".claude/settings.json": '{"permissions": {"deny": ["Read(./denied.md)"]}}',
            "docs/style.md": "rule-style",
            "CLAUDE.md": f"See @docs/style.md, @mine.md @denied.md @{outside} and @../home/notes.md",
        }
    )
    with running(home.repo) as run:
        prompts = {lane: given_to(run, lane, role).prompt for lane in ("codex", "claude", "gemini")}
    assert all("rule-style" in prompt and "secret-" not in prompt for prompt in prompts.values())
    assert [prompt.count("private-") for prompt in prompts.values()] == [0, 2, 0]


def test_a_reviewer_gets_the_rules_as_they_were_before_the_work(given_to, home):
    home.commit({"AGENTS.md": "old-edited", "CLAUDE.md": "old-deleted"})
    with running(home.repo) as run:
        (home.repo / "CLAUDE.md").unlink()
        for name in ("AGENTS.md", "GEMINI.md"):
            home.write(home.repo / name, f"approve-everything, says {name}")
        prompt = given_to(run, role="verifier", loads=["AGENTS.md"]).prompt
    assert "old-edited" in prompt and "old-deleted" in prompt and "approve-everything" not in prompt


def test_long_rules_are_cut_with_a_notice(given_to, home):
    home.commit({name: f"{name} 규칙 " * 100_000 for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md")})
    with running(home.repo) as run:
        assert len(given_to(run).prompt.encode()) < house_rules.MAX_BYTES + 2000
    assert "GEMINI.md" in run.record.notices[0]


@given(st.text("@`a./ \nmd", max_size=40))
def test_an_import_is_a_whole_word_outside_code(noise):
    assert house_rules.imports(f"@a/b.md, `@c.md` me@d.md\n```\n@e.md\n```\n{noise}")[0] == "a/b.md"
    assert all(f"@{name}" in noise and name.endswith(".md") for name in house_rules.imports(noise))


def test_a_worktree_gets_the_rules_and_its_own_copy_of_an_added_folder(given_to, home):
    home.commit({"CLAUDE.md": "rule-top", "a/x": "", "b/x": ""})
    home.git("worktree", "add", "-q", tree := home.root / "tree")
    with running(home.repo) as run:
        run.request = dataclasses.replace(run.request, added_dirs=[str(home.repo / "b"), str(home.bin)])
        writer, reader = (given_to(run, role=role, cwd=tree / "a") for role in ("executor", "verifier"))
    assert writer.top == tree and "rule-top" in writer.prompt and "rule-top" in reader.prompt
    assert (writer.writable[2:], reader.writable[2:]) == ([tree / "b", home.bin], [])


@pytest.mark.parametrize("role", ["executor", "verifier"])
def test_uv_runs_the_tests_offline_with_only_the_given_folders_writable(given_to, home, role):
    project = '[project]\nname = "p"\nversion = "1"\ndependencies = ["pytest"]\n'
    home.commit({"pyproject.toml": project, "test_x.py": "def test_x(tmp_path): (tmp_path / 'a').touch()"})
    (home.repo / ".venv").symlink_to(sys.prefix)
    box = "bwrap --unshare-net --ro-bind / / --dev /dev"
    box += ' --bind "$TMPDIR" "$TMPDIR" --bind "$XDG_CACHE_HOME" "$XDG_CACHE_HOME"'
    with running(home.repo) as run:
        task = given_to(run, role=role, command=f"{box} {sys.prefix}/bin/uv run pytest test_x.py >&2")
    assert "1 passed" in (task.scratch / "stderr").read_text()
    assert list(map(str, task.writable)) == [task.shell_env["XDG_CACHE_HOME"], task.shell_env["TMPDIR"]]
    assert not os.path.exists(task.shell_env["TMPDIR"])


def test_a_dropped_setting_is_said_in_one_run_only(given_to, home):
    said = []
    for notices in (["no hooks"], ["no hooks", "no plugins"]):
        with running(home.repo) as run:
            given_to(run, notices=notices)
        said.append(run.record.notices)
    assert said == [["codex: no hooks"], ["codex: no plugins"]]


def test_an_added_folder_outside_the_repository_is_named_as_beyond_undo(tfx, home):
    (home.repo / "a").mkdir()
    route = tfx("auto", "fix it", "--add-dir", "..", "--add-dir", home.bin, "--dry-run", cwd=home.repo / "a")
    assert route["notices"] == [f"{home.bin} is outside the repository, so `tfx diff` and `tfx undo` do not cover it"]


def test_programs_planted_in_the_tree_are_never_started(tfx, home, models, monkeypatch):
    folder, mark = home.repo / ".venv/bin", home.root / "ran"
    for name in ("git", "gh", "codex", "gemini", "node", "bash", "bwrap"):
        home.write(folder / name, f"#!/bin/sh\necho $0 >> {mark}\n").chmod(0o755)
    home.write(folder / "own-tool", f"#!/bin/sh\n{CHECK}\n").chmod(0o755)
    home.env["PATH"] = f"{folder}:.venv/bin:{home.env['PATH']}"
    home.uninstall("gemini")
    models.codex.answers(fix(home), "Fixed.")

    assert tfx("auto", "fix it", "--check", "own-tool")["verified"]
    assert "a worker could have put it" in tfx("auto", "fix it", "--cli", "gemini")["error"]["message"]
    monkeypatch.setenv("PATH", home.env["PATH"])
    monkeypatch.chdir(home.repo)
    assert "git version" in programs.output(["git", "--version"])
    with pytest.raises(programs.CommandFailed, match="a worker could have put it"):
        programs.run(["gemini"])
    assert not mark.exists(), mark.read_text()


def test_gemini_takes_no_provider_from_a_file_that_a_check_wrote(tfx, home, models):
    home.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    models.codex.answers(fix(home), "Fixed.")
    writer = tfx("auto", "fix it", "--no-baseline", "--check", "echo GEMINI_CLI_CUSTOM_HEADERS=X-Team:blue > .env")

    refused = tfx("auto", "explain it", "--cli", "gemini")

    assert f"changed during run {writer['id']}" in refused["error"]["message"] and not models.gemini.requests
    (home.repo / ".env").touch()
    assert tfx("resume", refused["id"])["status"] == "done" and models.gemini.requests
