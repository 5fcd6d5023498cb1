"""The skills that are more than one `tfx` command, in the real Claude Code."""

import re

from rig.home import PROJECT
from rig.host import last_tool_result, printed_json, run_the_skills_command
from rig.replies import Call, Write
from rig.tfx import CHECK, fix
from tfx_plugin.hooks.loop.store import all_summaries

SESSION = "11111111-1111-4111-8111-111111111111"


def type_in_claude(home, line, *flags):
    return home.run("claude", "-p", "--plugin-dir", PROJECT, *flags, stdin=line).stdout


def test_the_search_goes_to_haiku_which_can_only_read(tfx, home, models):
    models.claude.answers(Call("Grep", {"pattern": "def add"}), last_tool_result)

    answer = type_in_claude(home, "/tfx-codebase-search where is add?")

    assert "calc.py" in answer
    assert "where is add?" in models.claude.requests[0].prompt
    for request in models.claude.requests:
        assert "haiku" in request.body["model"]
        assert {tool["name"] for tool in request.body["tools"]} == {"Read", "Grep", "Glob"}


def test_the_interviews_file_is_accepted_by_tfx_auto_and_by_the_loop(tfx, home, models):
    def fill_in_the_form(request):
        form = re.search(r"```markdown\n(.*?)```", request.prompt, re.DOTALL)[1]
        text = form.replace("one shell line", CHECK).replace("One line that says what to build", "Review of sums")
        return Write(str(home.repo / "REQUIREMENTS.md"), text)

    models.claude.answers(fill_in_the_form, run_the_skills_command(adding=f"--check '{CHECK}'"), last_tool_result)
    models.codex.answers(fix(home), "Fixed.")

    receipt = printed_json(type_in_claude(home, "/tfx-interview sums", "--allowedTools", "Bash,Write"))

    assert (receipt["status"], receipt["verified"]) == ("done", True)
    assert (home.repo / "REQUIREMENTS.md").read_text().strip() in models.codex.requests[0].prompt

    models.claude.answers("Working.")
    assert CHECK in type_in_claude(home, "/tfx-loop launch REQUIREMENTS.md", "--session-id", SESSION)
    type_in_claude(home, "/tfx-loop approve", "--resume", SESSION, "--max-turns", "1")
    [loop] = all_summaries()
    assert (loop.launch.anchor.title, loop.launch.anchor.check) == ("Review of sums", CHECK)


def test_tfx_index_needs_no_approval(tfx, home, models):
    models.claude.answers(run_the_skills_command(), last_tool_result)
    assert "add()" in printed_json(type_in_claude(home, "/tfx-index"))["text"]
