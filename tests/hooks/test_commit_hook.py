"""The host's edits go on record, and a commit of unreviewed ones gets a word."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.home import PROJECT
from rig.host import install_plugin
from rig.replies import Call, Shell, Write
from rig.session import event, hook
from tfx_plugin.git.runner import read_blobs
from tfx_plugin.hooks import commits, dispatch
from tfx_plugin.runs import authors
from tfx_plugin.state import authorship


def written(home, name, text):
    path = home.repo / name
    before = authorship.content(str(path))
    home.write(path, text)
    authorship.note_edit(str(path), before, text.encode(), ["openai"], began=0)


def mentioned(home, command="git commit -am x"):
    reply = commits.before_commit({"cwd": str(home.repo), "tool_input": {"command": command}})
    return reply["systemMessage"].partition("reviewed: ")[2].partition(". Once")[0] if reply else ""


def test_the_real_host_and_its_subagent_are_authors_and_hear_of_it_at_the_commit(home, models):
    install_plugin(home)
    python, calls = (home.run("sh", "-c", "command -v python3").stdout.strip(), home.root / "calls")
    home.write(home.bin / "python3", f'#!/bin/sh\ntee -a {calls} | {python} "$@"\n').chmod(0o755)
    cell = {"id": "c", "cell_type": "markdown", "metadata": {}, "source": "old"}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    home.commit({"a.txt": "\ufeffone\r\ntwo\r\n", "n.ipynb": json.dumps(notebook), "mine": ""})
    home.write(home.repo / "mine", "the user's")
    text, book = str(home.repo / "a.txt"), str(home.repo / "n.ipynb")
    models.claude.answers(Write(str(home.repo / "새.py"), "x = 1\n"), "Made.", when="CHILD")
    models.claude.answers(
        Call("Read", {"file_path": text}),
        Call("Edit", {"file_path": text, "old_string": "two", "new_string": "2"}),
        Call("Read", {"file_path": book}),
        Call("NotebookEdit", {"notebook_path": book, "cell_id": "c", "new_source": "new"}),
        Call("Agent", {"description": "make", "prompt": "CHILD", "run_in_background": False}),
        Shell("ls && git status"),
        Shell("git add -A && git -C . commit -m \"$(cat <<'EOF'\nIt's \"done\nEOF\n)\""),
        "Done.",
        when="PARENT",
    )

    flags = ("--allowedTools", "Bash,Edit,Write,NotebookEdit", "--output-format", "stream-json", "--verbose")
    done = home.run("claude", "-p", *flags, stdin="PARENT")

    heard = json.dumps(models.claude.requests[-1].body, ensure_ascii=False)
    assert heard.count("has reviewed: a.txt, n.ipynb, 새.py. ") == 1 and "tfx review" in heard
    assert "has reviewed: a.txt" in done.stdout
    assert home.git("status", "--porcelain") == ""
    wrote = authors.wrote(home.repo, ["a.txt", "mine"], "HEAD~", "HEAD")
    assert wrote == {"a.txt": {"anthropic"}, "mine": set()}
    assert [json.loads(line).get("tool_name") for line in calls.read_text().splitlines()].count("Bash") == 1
    assert not (home.state / "hook-errors.log").exists()


def test_only_what_the_command_commits_is_mentioned(home, monkeypatch):
    monkeypatch.setattr(authorship, "first_mention", lambda *_: True)
    home.commit({"staged": "", "sub/edited": "", ".gitignore": "ignored\n"})
    for name in ("staged", "sub/edited", "new one", "ignored"):
        written(home, name, "text\n")
    home.git("add", "staged")
    expected = {
        "git commit -m '-a; sub' > sub 2>&1": "staged",
        "git commit -msave": "staged",
        "X=1 git -c a.b=c commit -qam 'x'": "staged, sub/edited",
        "git add 'new one'\ngit commit -F - <<EOF\nit's\nEOF": "new one, staged",
        "cd sub && git add . && git commit --message x": "staged, sub/edited",
        "git -C sub commit -m x -- edited": "sub/edited",
        "git add -u; git commit": "staged, sub/edited",
        "git add -A && \\\n git commit": "new one, staged, sub/edited",
        "git commit -m x && git add -A": "staged",
        "git commit --dry-run": "",
        "git log --grep commit": "",
        "echo 'git commit'": "",
        "cd nowhere && git commit": "",
    }
    assert {command: mentioned(home, command) for command in expected} == expected


@pytest.mark.parametrize(("reviewer", "said"), [("openai", "a"), ("google", "")])
def test_another_vendors_review_holds_until_the_next_edit_and_each_content_is_mentioned_once(home, reviewer, said):
    home.commit({"a": ""})
    written(home, "a", "one\n")
    authors.note_review(home.repo, ["a"], authors.fingerprints(home.repo, ["a"]), [reviewer])
    assert [mentioned(home), mentioned(home)] == [said, ""]
    home.write(home.repo / "a", "one\ntwo\n")
    assert [mentioned(home), mentioned(home)] == ["a", ""]


def test_one_call_reads_many_files_past_folders_and_missing_ones(home):
    home.commit({"a": "blob 3\n\n", "sub/empty": "", "새 1": "last"})
    names = ["HEAD:gone 2", "HEAD:a", "HEAD:sub", "HEAD:two\nlines", ":0:sub/empty", "HEAD:새 1"]
    assert read_blobs(str(home.repo), names) == {"HEAD:a": b"blob 3\n\n", ":0:sub/empty": b"", "HEAD:새 1": b"last"}


def test_more_names_and_content_than_a_pipe_holds_are_read(home):
    home.commit({"a": "x" * 100_000})
    names = ["HEAD:a", *(f"HEAD:{'gone' * 50}{number}" for number in range(1000))]
    assert read_blobs(str(home.repo), names) == {"HEAD:a": b"x" * 100_000}
    assert read_blobs(str(home.path), names) == {}


WORD = st.lists(st.sampled_from(["a", "-", "한", "''", "'; \\'", '"| \\" \\a"', "\\ ", "\\;", "#", "$x"]), min_size=1)


@given(st.lists(st.lists(WORD.map("".join), min_size=1), min_size=1), st.sampled_from([";", " && ", "\n", " |\t"]))
def test_a_line_is_split_into_commands_and_words_as_a_shell_would(each_commands_words, separator):
    lines = [" ".join(words) for words in each_commands_words]
    assert list(filter(None, commits._commands(separator.join(lines)))) == [shlex.split(line) for line in lines]


def test_the_hook_imports_nothing_slow(home):
    written(home, "a", "one\n")
    call = event("PreToolUse", cwd=str(home.repo), tool_name="Bash", tool_input={"command": "git add a; git commit"})

    done = home.run("python3", "-I", "-S", "-X", "importtime", PROJECT / "hooks/run.py", stdin=call)

    assert "has reviewed: a" in done.stdout
    assert not {"re", "subprocess", "collections", "typing"} & set(done.stderr.split())


def test_the_hook_decides_nothing_and_leaves_the_index_alone(home):
    written(home, "a\x1b[2J", "one\n")
    home.git("add", "--all")
    home.write(home.repo / ".git/index.lock", "")
    reply = hook(home, "PreToolUse", cwd=str(home.repo), tool_name="Bash", tool_input={"command": "git commit"})
    text = reply["systemMessage"]
    assert reply == {
        "systemMessage": text,
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": text},
    }
    assert "a\\x1b[2J" in text


def test_several_handlers_give_one_answer_though_one_crashes(home, monkeypatch):
    for name, decision in (("first", "deny"), ("second", "ask")):
        reply = {"systemMessage": name, "hookSpecificOutput": {"permissionDecision": decision, "reason": name}}
        monkeypatch.setattr(commits, name, lambda _, reply=reply: reply, raising=False)
    monkeypatch.setattr(dispatch, "HANDLERS", [("Stop", (), "commits", name) for name in ("first", "no", "second")])
    assert json.loads(dispatch.answer(event("Stop").encode())) == {
        "systemMessage": "first\nsecond",
        "hookSpecificOutput": {"permissionDecision": "deny", "reason": "first\nsecond"},
    }
    assert "AttributeError" in (home.state / "hook-errors.log").read_text()
