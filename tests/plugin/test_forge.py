import json

import pytest
from click.testing import CliRunner

from tfx_plugin.cli.skills import forge

GOOD = '---\nname: greet\ndescription: "Greets. Use when asked to."\n---\nSay hello to $ARGUMENTS.\n'


def check(home, text, name="greet"):
    path = home.write(home.repo / f".claude/skills/{name}/SKILL.md", text)
    done = CliRunner().invoke(forge, ["--json", str(path)], standalone_mode=False)
    return done.return_value, json.loads(done.stdout)


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_a_good_skill_passes_beside_a_broken_one(home, text):
    home.write(home.repo / ".claude/skills/other/SKILL.md", "no frontmatter")
    assert check(home, text) == (0, {"version": 1, "valid": True, "problems": []})


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (GOOD.replace('to."', "to.\n  [a: b"), "greet", ["failed to parse"]),
        ("---\nname: greet\n---\n", "greet", ["No description", "no instructions"]),
        (GOOD + "!`echo $ARGUMENTS` [a](gone.md)", "Say Hi", ["lowercase", "its folder", "gone.md", "a shell"]),
    ],
)
def test_a_broken_skill_fails(home, text, name, expected):
    exit_code, report = check(home, text, name)
    assert (exit_code, report["valid"]) == (1, False)
    assert all(words in problem for words, problem in zip(expected, report["problems"], strict=True))


def test_without_claude_code_nothing_is_called_valid(home):
    home.uninstall("claude")
    exit_code, report = check(home, GOOD)
    assert (exit_code, report["error"]["fix"]) == (1, "install or update Claude Code")
