import re
import shlex

import click
import pytest
import yaml

from rig.command_line import parse, parse_mention
from rig.home import PROJECT
from tfx_plugin.cli.generated import generated_files
from tfx_plugin.templates.catalog import TFX, catalog

SKILLS = sorted(PROJECT.glob("skills/*/SKILL.md"))


def test_the_rendered_files_are_fresh():
    files = generated_files()
    assert {name: (PROJECT / name).read_text() for name in files} == files, "run scripts/render"
    assert {str(path.relative_to(PROJECT)) for path in SKILLS} <= files.keys()


def test_all_skills_and_agents_cost_at_most_550_always_on_tokens(home):
    details = home.run("claude", "--plugin-dir", PROJECT, "plugin", "details", "triflux").stdout
    assert f"Skills ({len(catalog())})" in details
    assert int(re.search(r"Always-on: +~([\d,]+) tok", details)[1].replace(",", "")) <= 550


@pytest.mark.parametrize("path", SKILLS, ids=lambda path: path.parent.name)
def test_every_command_in_a_skill_parses(path):
    _, header, body = path.read_text().split("---\n", 2)
    assert yaml.safe_load(header)["name"] == path.parent.name
    lines = re.findall(re.escape(TFX) + r" ([^`\n<]*)", body)
    assert lines or "agent" in yaml.safe_load(header)
    for line in lines:
        parse(shlex.split(line))


@pytest.mark.parametrize("verb", sorted({verb for skill in catalog() for verb in skill.verbs}))
def test_no_skill_approves_a_verb_that_can_run_a_command_or_widen_access(verb):
    command = parse_mention(verb.split())
    assert command.name == verb.split()[-1] and not isinstance(command, click.Group)
    assert not {"check", "access"} & {param.name for param in command.params}


def test_no_skill_answers_or_accepts_without_asking_the_user():
    assert not {"accept", "reply"} & {verb for skill in catalog() for verb in skill.verbs}
