"""`/tfx`, and what the skills ask permission for, in the real Claude Code."""

import json
import re

from rig.host import install_plugin, last_tool_result, open_tui, printed_json, run_the_skills_command
from rig.replies import Call, Shell
from rig.tfx import BROKEN, FIXED, fix


def add_settings(home, **keys):
    path = home.path / ".claude/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def run_from_the_table(word):
    return lambda request: Shell(re.search(rf"\| `{word}` \| `([^`]*) ID`", request.prompt)[1])


def test_looking_needs_no_approval_and_undoing_needs_a_rule_without_a_path(tfx, home, models):
    def typed(line, reply, *flags):
        models.claude.answers(reply, last_tool_result)
        return home.run("claude", "-p", *flags, stdin=line).stdout

    install_plugin(home)
    models.codex.answers(fix(home), "Fixed.")
    run = tfx("auto", "fix it")

    assert [listed["id"] for listed in printed_json(typed("/tfx", run_the_skills_command()))["runs"]] == [run["id"]]
    assert "+    return a + b" in printed_json(typed("/tfx diff", run_from_the_table("diff")))["diff"]
    typed("/tfx undo", run_from_the_table("undo"))
    assert (home.repo / "calc.py").read_text() == FIXED
    add_settings(home, permissions={"allow": ["Bash(tfx undo *)"]})
    typed("/tfx undo", run_from_the_table("undo"))
    assert (home.repo / "calc.py").read_text() == BROKEN


def test_with_claudes_sandbox_on_a_typed_task_and_a_quoted_one_match_the_exclusion(tfx, home, models):
    install_plugin(home)
    add_settings(home, sandbox={"enabled": True, "excludedCommands": ["tfx *"]}, permissions={"allow": ["Bash(tfx *)"]})
    models.codex.answers(fix(home), "Fixed.")

    models.claude.answers(run_the_skills_command(), last_tool_result)
    assert printed_json(home.run("claude", "-p", stdin="/tfx-auto fix `add`").stdout)["changed"] == ["calc.py"]

    models.claude.answers(Shell("tfx reply --json 'don'\\''t touch\nthe tests'"), last_tool_result)
    home.run("claude", "-p", stdin="/tfx reply don't touch the tests")
    assert "don't touch\nthe tests" in models.codex.requests[-1].prompt


def test_the_permission_dialog_shows_the_lane_and_the_task(tfx, home, models):
    def dry_run(request):
        return Shell(re.search(r"`(tfx auto --dry-run[^`]*)`", request.prompt)[1])

    def start(request):
        summary = printed_json(last_tool_result(request))["summary"]
        return Call("Bash", run_the_skills_command()(request).arguments | {"description": summary})

    install_plugin(home)
    models.claude.answers(dry_run, start, "Done.", when="Bash timeout")
    claude = open_tui(home)

    claude.type("/tfx-auto use Gemini to fix the sum")

    claude.shows("Do you want to proceed?")
    assert "gemini (quick, write access): use Gemini to fix the sum" in claude.screen()
    assert tfx("status")["runs"] == []
