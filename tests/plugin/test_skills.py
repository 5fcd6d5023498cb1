import json
import re
import shlex

import click
import pytest
import yaml

from rig.command_line import parse, parse_mention
from rig.home import PROJECT
from rig.host import install_plugin
from tfx_plugin.cli.generated import generated_files
from tfx_plugin.templates.catalog import catalog

SKILLS = sorted(PROJECT.glob("skills/*/SKILL.md"))


def test_the_rendered_files_are_fresh():
    files = generated_files()
    assert {name: (PROJECT / name).read_text() for name in files} == files, "run scripts/render"
    assert {str(path.relative_to(PROJECT)) for path in SKILLS} <= files.keys()


def test_the_plugin_adds_at_most_2400_characters_to_a_request(tfx, home, models):
    def sent():
        home.run("claude", "-p", stdin="hello")
        return models.claude.requests[-1].text

    without = sent()
    install_plugin(home)
    text = sent()

    print(f"the plugin adds {len(text) - len(without)} characters")
    assert len(text) - len(without) <= 2400
    shown = {skill.name for skill in catalog() if json.dumps(skill.description, ensure_ascii=False)[1:-1] in text}
    assert shown == {skill.name for skill in catalog() if not skill.typed_only}


def test_every_description_is_a_sentence_of_its_own():
    descriptions = [skill.description for skill in catalog()]
    assert len(set(descriptions)) == len(descriptions)
    assert [text for text in descriptions if len(text.split()) < 6 or not text.endswith(".")] == []


@pytest.fixture(scope="module")
def marked_skills():
    """With the commands that Claude is to run told apart from those that a skill only mentions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfx_plugin.templates.catalog.TFX", "@tfx")
        return generated_files()


@pytest.mark.parametrize("path", SKILLS, ids=lambda path: path.parent.name)
def test_every_command_in_a_skill_parses(path, marked_skills):
    assert "bin/tfx" not in path.read_text()
    _, header, body = marked_skills[path.relative_to(PROJECT).as_posix()].split("---\n", 2)
    assert yaml.safe_load(header)["name"] == path.parent.name
    lines = re.findall(r"@tfx ([^`\n<]*)", body)
    assert lines or "agent" in yaml.safe_load(header)
    for line in lines:
        parse(shlex.split(line))


@pytest.mark.parametrize("verb", sorted({verb for skill in catalog() for verb in skill.verbs}))
def test_no_skill_approves_a_verb_that_can_run_a_command_or_widen_access(verb):
    command = parse_mention(verb.split())
    assert command.name == verb.removesuffix(" --dry-run").split()[-1] and not isinstance(command, click.Group)
    assert verb.endswith(" --dry-run") or not {"check", "access"} & {param.name for param in command.params}


def test_no_skill_answers_or_accepts_without_asking_the_user():
    assert not {"accept", "reply"} & {verb for skill in catalog() for verb in skill.verbs}


@pytest.mark.parametrize("name", ["tfx-auto", "tfx-queue"])
def test_every_flag_that_a_skill_offers_exists(name):
    command = parse_mention([name.removeprefix("tfx-")])
    offered = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", (PROJECT / "skills" / name / "SKILL.md").read_text()))
    assert offered - {flag for param in command.params for flag in param.opts} == set()
