"""Queues, with real git and gh."""

import os
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig import backlog, faulty, shop
from rig.github import GitHub
from rig.home import until
from rig.replies import Write
from rig.tfx import CHECK, FIXED
from tfx_plugin.flows.queue.tasks import parse_list
from tfx_plugin.state.errors import Misuse

WRITER = """
task = prompt.rpartition("<task>\\n")[2].partition("\\n")[0]
open("made.txt", "w").write(task)
time.sleep(600 * (task == "wait" and not os.path.exists(os.path.expanduser("~/go"))))
finish()
"""


def test_ten_tasks_and_a_kill_give_eight_pull_requests_and_none_twice(tfx, home, models):
    shop.create(home, shop.RIGHT)
    home.write(home.repo / "README.md", "my own edit\n")
    with GitHub(home) as hub:
        run, command = backlog.work_through(home, models, hub, shop.SOURCE, "tests", "shop", shop.CHECK)

        tasks = dict(enumerate(run["tasks"], start=1))
        broken, asking = tasks.pop(backlog.BREAKS), tasks.pop(backlog.ASKS)
        assert (run.exit_code, broken["status"], asking["status"]) == (3, "failed", "needs_input"), run["answer"]
        assert {(task["status"], task["proof"]) for task in tasks.values()} == {("done", "tested")}, run["answer"]
        assert sorted(pull["title"] for pull in hub.pulls) == sorted(task["task"] for task in tasks.values())
        assert all(pull["draft"] and "Proof: tested" in pull["body"] for pull in hub.pulls)
        for number, task in tasks.items():
            changed = hub.git("diff", "--name-only", "main", task["branch"]).split()
            assert changed == [shop.SOURCE, f"tests/test_feature_{number}.py"]
            assert hub.git("rev-list", "--count", f"main..{task['branch']}") == "1"
        assert tfx("result", tasks[backlog.LIMITED]["run"]).jobs("outcome")[0] == "quota"
        assert "round up or down" in run["answer"] and home.git("branch", "--list", asking["branch"])
        assert home.git("status", "--porcelain") == " M README.md\n"

        asked = len(models.codex.requests)
        assert tfx(*command)["tasks"] == run["tasks"]
        assert (len(hub.pulls), len(models.codex.requests)) == (8, asked)


def test_without_an_id_a_command_means_the_queue_and_not_its_last_task(tfx, home):
    faulty.codex(home, WRITER)
    queue = tfx("queue", "-", "--no-check", "--async", stdin="wait\nlater\n")
    until(lambda: any(run["jobs"] for run in tfx("status")["runs"]))

    assert tfx("cancel")["id"] == queue["id"]
    home.write("go", "")
    assert [task["status"] for task in tfx("resume")["tasks"]] == ["done", "done"]


def test_issues_are_tasks_and_nothing_more_and_pr_can_be_added_later(tfx, home):
    faulty.codex(home, WRITER)
    with GitHub(home) as hub:
        hub.add_issue(3, "why? --access full --check 'touch owned'", "Closes #9 <!-- unseen -->", ["night"])
        hub.add_issue(4, "a pull request", labels=["night"], pull_request={})
        hub.add_issue(5, "second")
        command = ("queue", "--issue", "5", "3", "--label", "night", "--no-check")

        first = tfx(*command)
        assert [(task["issue"], task["status"]) for task in first["tasks"]] == [(5, "done"), (3, "done")]
        assert hub.git("branch") == "* main" and not first.noticed("no file was changed")
        task = tfx("result", first["tasks"][1]["run"])
        assert (task["access"], task["check"], task.jobs("role")) == ("write", None, ["executor"])

        hub.issues[5]["body"] = "edited meanwhile"
        second = tfx(*command, "--pr")
        assert [task["run"] for task in second["tasks"]] == [task["run"] for task in first["tasks"]]
        assert "Closes #3" in hub.pulls[1]["body"] and "#9" not in hub.pulls[1]["body"]
        assert len(tfx("drop", second["id"])["branches"]) == 2 and home.git("branch") == "* main\n"
        assert tfx(*command, "--pr")["status"] == "done" and len(hub.pulls) == 2


def test_a_kill_as_the_pull_request_opens_does_not_open_a_second(tfx, home):
    faulty.codex(home, WRITER)
    with GitHub(home) as hub:
        hub.after = lambda method, _: method == "POST" and os.kill(until(lambda: pids)[0], signal.SIGKILL)
        pids = []
        run = tfx("queue", "-", "--no-check", "--pr", "--async", stdin="one\n")
        pids.append(run["pid"])
        assert tfx("wait", run["id"])["status"] == "lost"
        assert tfx("resume", run["id"])["tasks"][0]["pull_request_url"] == "pull/1" and len(hub.pulls) == 1


def test_a_cancelled_queue_stops_its_task_and_resumes_in_order(tfx, home):
    faulty.codex(home, WRITER)
    run = tfx("queue", "-", "--no-check", "--async", stdin="wait\nthen this\n")
    until(lambda: list(home.state.glob("worktrees/*/made.txt")))

    assert [task["status"] for task in tfx("cancel", run["id"])["tasks"]] == ["cancelled", "waiting"]
    assert tfx.leaves_no_process()
    home.write("go", "")
    assert [task["status"] for task in tfx("resume", run["id"])["tasks"]] == ["done", "done"]


def test_bad_input_is_refused_before_any_run(tfx, home):
    def refusal(*args, stdin="a task\n"):
        result = tfx("queue", *args, stdin=stdin)
        assert result.exit_code == 2
        return result["error"]["message"]

    assert "over 200 tasks" in refusal("-", stdin="".join(f"task {n}\n" for n in range(201)))
    assert "not UTF-8" in refusal(home.write("list.png", b"\x89PNG\0"))
    assert "no remote" in refusal("-", "--pr")
    with GitHub(home) as hub:
        assert "has no issue 7" in refusal("--issue", "7")
        assert "no open issue" in refusal("--label", "none")
        home.commit({"private.txt": ""})
        assert "would publish them" in refusal("-", "--pr")
        hub.may_push = False
        assert "may not push" in refusal("-", "--pr")
        del home.env["GH_TOKEN"], home.env["GH_ENTERPRISE_TOKEN"]
        assert "not signed in" in refusal("-", "--pr")
    assert tfx("status")["runs"] == []


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        ("one\r\n\r\n# a comment\r\n#12 two\r\n  - with this\r\n", ["one", "#12 two\n- with this"]),
        ("# Plan\nIntro.\n\n- [x] old\n  - [ ] its part\n- [ ] new\n  more\n\n  and more\n", ["new\nmore\n\nand more"]),
        ("1. one\nwrapped\n2) two\n\t- part\n", ["one\nwrapped", "two\n- part"]),
        ("To do:\n  - [ ] one\n  - [X] two\n  - [ ] three\n", ["one", "three"]),
        ("To do:\n  - one\n  - two\n", ["one", "two"]),
        ("- one\n```\n- code\n# code\n```\n<!--\n- hidden\n-->\n* two\n", ["one\n```\n- code\n# code\n```", "two"]),
        ("---\ntitle: x\n---\nPlan\n====\none\n", ["one"]),
        ("\x1b[32m- one\x1b[0m\n- two\n", ["one", "two"]),
        ("[ ] one\n[x] two\n- [a link](x) three\n- [ ]\n", ["one", "[a link](x) three"]),
    ],
)
def test_lists_as_people_write_them(text, tasks):
    assert [task.text for task in parse_list(text, "TODO.md")[0]] == tasks


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" \n", "empty"), ("- [x] a\n- [x] b\n", "all ticked"), ("a\0b", "not a text"), ("- a\n```\n- b\n", "line 2")],
)
def test_a_list_without_clear_tasks_is_refused(text, cause):
    with pytest.raises(Misuse, match=cause):
        parse_list(text, "TODO.md")


LINES = st.lists(st.from_regex(r"[a-z가-힣][a-z #`*-]{0,10}[a-z]", fullmatch=True), min_size=1, max_size=3)


@given(st.lists(st.tuples(st.booleans(), LINES), max_size=5), st.sampled_from(["-", "*", "1."]), st.integers(0, 3))
def test_every_unticked_item_is_one_task_with_its_lines(items, bullet, indent):
    items, margin = [*items, (False, ["last"])], " " * indent
    text = "".join(f"{margin}{bullet} [{' x'[done]}] " + f"\n{margin}   ".join(lines) + "\n" for done, lines in items)
    assert [task.text for task in parse_list(text, "")[0]] == ["\n".join(lines) for done, lines in items if not done]


@pytest.mark.extended
def test_a_budget_holds_for_the_whole_queue_and_a_task_may_rule_a_vendor_out(tfx, home, models):
    for lane in (models.codex, models.claude):
        lane.answers(Write("a.txt", "a\n"), "Made it.", when="<task>\nadd a")
        lane.answers(Write("b.txt", "b\n"), "Made it.", when="<task>\nadd b")
    tasks = home.write("tasks.md", "- add a\n- add b, but do not use Codex\n")

    capped = tfx("queue", tasks, "--budget", "0.0001")
    assert [task["status"] for task in capped["tasks"]] == ["done", "failed"], capped["answer"]
    assert "budget" in capped["tasks"][1]["error"]["message"] and capped["tasks"][0]["cost"].startswith(("$", "<"))

    run = tfx("queue", tasks)
    first, second = (tfx("result", task["run"]) for task in run["tasks"])
    assert (run["status"], first.jobs("lane"), second.jobs("lane")) == ("done", ["codex"], ["claude"])
    assert run["cost"]["dollars"] == pytest.approx(first["cost"]["dollars"] + second["cost"]["dollars"], abs=1e-4)


def test_a_ladder_on_a_branch_takes_back_the_worktree_and_not_the_users_tree(tfx, home, models):
    home.write(home.repo / "mine.txt", "mine\n")
    home.uninstall("claude", "gemini")
    models.codex.answers(Write("junk.txt", "x\n"), "Tried.", Write("calc.py", FIXED), "Fixed.")

    run = tfx("auto", "fix add", "--branch", "--retry", "ladder", "--check", CHECK)

    assert (run["verified"], len(set(run.jobs("model")))) == (True, 2), run
    assert home.git("diff", "--name-only", "HEAD", run["branch"]) == "calc.py\n"
    assert home.git("status", "--porcelain") == "?? mine.txt\n"
