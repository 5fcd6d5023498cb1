"""The rules behind a pull request's review, as plain functions."""

import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rig.reviews import DIVISION, SHOP
from tfx_plugin.cli.sarif import sarif
from tfx_plugin.consensus.findings import Claim, Finding, Reproduction, Source
from tfx_plugin.flows.review import comments
from tfx_plugin.git.changes import range_ends
from tfx_plugin.git.export import exported_name, original_name
from tfx_plugin.lanes.file_server import Files
from tfx_plugin.steps.ci import ci_state, latest_results
from tfx_plugin.steps.github import seconds_to_wait

HOSTILE = st.lists(
    st.sampled_from(["`", "```", "~~~", "\n", "\r", " ", "@all", "<img src=x>", "-->", "<!-- triflux finding e30= -->"])
).map("".join)


def found(title="It divides by zero", body="", **fields):
    usual = {"file": "shop.py", "line": 9, "quote": DIVISION, "sources": [Source("codex", 0, title, body)]}
    return Finding(title=title, body=body, id="abc123", votes=1, standing="disputed", **usual | fields)


@given(HOSTILE, HOSTILE)
def test_a_models_words_stay_in_code_blocks_and_forge_no_record(title, other):
    tried = Reproduction(reproduced=True, files={other: title}, output=other)
    text = comments.markdown(comments.place(found(f"A {title}", other, file=f"a{other}", reproduction=tried), None))
    live = "".join(token.content for token in MarkdownIt().parse(text) if token.type != "fence")
    assert "@all" not in live and "<img" not in live
    assert text.count("<!-- triflux") == len(list(comments.recorded([text]))) == 1


def test_comments_and_sarif_show_every_wording_and_the_reproduction():
    tried = Reproduction(reproduced=True, files={"test_it.py": "average(())"}, output="ZeroDivisionError")
    sources = [Source("codex", 0, "It divides by zero"), Source("claude", 0, "Empty carts crash", "Guard it.")]
    finding = found(sources=sources, reproduction=tried)
    message = sarif([finding], "shop.py", complete=True)["runs"][0]["results"][0]["message"]["text"]
    for text in (message, comments.markdown(comments.place(finding, SHOP))):
        assert all(part in text for part in ("by zero", "carts crash", "Guard it.", "average(())", "ZeroDivisionError"))


def test_a_body_never_passes_githubs_limit_and_records_only_what_it_shows():
    placed = [comments.place(found(f"Problem {n}", "word " * 900), None) for n in range(100)]
    body, count = comments.review_body("Heading", placed)
    assert len(body) < 65_536 and 0 < count == len(list(comments.recorded([body]))) < 100
    assert f"{100 - count} more" in body


@given(*[st.lists(st.sampled_from("aaaaaaabc"), max_size=40)] * 2)
def test_comments_go_only_on_the_lines_of_a_diff_with_three_lines_of_context(old, new):
    wide, narrow = ("\n".join(difflib.unified_diff(old, new, n=n, lineterm="")) for n in (8, 3))
    hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))?", narrow)
    assert comments.commentable_lines(wide) == {int(at) + n for at, count in hunks for n in range(int(count or 1))}


def test_an_earlier_comment_accounts_for_one_finding_on_its_line_wherever_that_has_moved():
    old = list(comments.recorded([comments.markdown(comments.place(found(), SHOP))]))
    moved = "\n" * 50 + SHOP
    again, reworded, other = (
        comments.place(found(title, line=59), moved)
        for title in ("It divides by zero", "Nothing in the cart", "Floats lose cents")
    )
    assert comments.unsaid([reworded], old) == []
    assert comments.unsaid([other, again], old) == [other]
    elsewhere = comments.place(Claim("Nothing in the cart", file="shop.py", line=55), moved)
    assert comments.unsaid([elsewhere], old) == [elsewhere]


@pytest.mark.parametrize(
    "name",
    ["a/AGENTS.md", "agents.override.MD", "AGENT\u017f.md", "CLAUDE.md. ", "\u200c.git/x", "a/HEAD", "../x", "git.exe"],
)
def test_a_name_that_a_tool_would_act_on_is_changed(name):
    assert exported_name(name) != name


@given(st.lists(st.sampled_from(["a.py", ".github", ".claude", "GEMINI.md", "GEMINI.md.under-review"]), min_size=1))
def test_a_changed_name_leads_back_to_the_real_one(parts):
    assert original_name(exported_name(name := "/".join(parts))) == name


def test_the_file_server_stays_in_its_folder(tmp_path):
    (top := tmp_path / "top").mkdir()
    (tmp_path / "secret").write_text("needle outside")
    (top / "link").symlink_to(tmp_path / "secret")
    (top / "a.py").write_text("x\nneedle\n" + "y\n" * 500)
    files = Files(top)
    assert all("no file" in files.read_file(path) for path in ("../secret", "link", str(tmp_path / "secret"), "."))
    assert (files.search("needle"), files.list_files("*.py")) == ("a.py:2: needle", "a.py")
    assert files.read_file("a.py").endswith("400: y\n[there is more]") and files.read_file("a.py", 502) == "502: y"


def test_ranges():
    texts = ["a..b", "a...b", "v1.0..", "..b", "..", "a.b"]
    assert list(map(range_ends, texts)) == [("a", "b"), ("a", "b"), ("v1.0", "HEAD"), ("HEAD", "b"), None, None]


@pytest.mark.parametrize(
    ("status", "headers", "body", "seconds"),
    [
        (403, {"retry-after": "7", "x-ratelimit-remaining": "0"}, "", 7),
        (429, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "130"}, "", 30),
        (403, {"x-ratelimit-remaining": "9"}, "You have exceeded a secondary rate limit", 60),
        (403, {"x-ratelimit-remaining": "9"}, "Resource not accessible", None),
        (404, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "130"}, "", None),
    ],
)
def test_the_wait_that_github_asks_for(status, headers, body, seconds):
    assert seconds_to_wait(status, headers, body, now=100) == seconds


@pytest.mark.parametrize(
    ("runs", "state", "without_workflows"),
    [
        ("ci push cancelled, ci push success", "green", "green"),
        ("ci push cancelled, ci pr success", "green", "green"),
        ("ci push failure, ci push success", "green", "red"),
        ("ci push cancelled, ci push running", "pending", "pending"),
        ("ci push success, ci push failure", "red", "red"),
        ("ci push success, ci push cancelled", "red", "red"),
        ("ci push failure, ci pr success", "red", "red"),
        ("ci push failure, ci push skipped", "red", "red"),
        ("ci push failure, other push success", "red", "red"),
    ],
)
def test_the_latest_run_of_a_workflow_counts(runs, state, without_workflows):
    listed = [
        {"id": n, "check_suite_id": n, "check_suite": {"id": n}, "run_started_at": str(n), "name": "test"}
        | {"workflow_id": workflow, "event": event, "conclusion": None if end == "running" else end}
        | {"latest_check_runs_count": 1, "app": {"slug": "github-actions"}}
        for n, (workflow, event, end) in enumerate(map(str.split, runs.split(",")))
    ]
    assert ci_state(latest_results(listed, listed, listed)).state == state
    assert ci_state(latest_results(listed, listed, [])).state == without_workflows
