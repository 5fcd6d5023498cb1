"""Commands that list skills and validate a new one."""

import itertools
import shutil
import textwrap
from pathlib import Path

import click

from tfx_plugin.cli.output import Output, command, style
from tfx_plugin.git.command import find_root
from tfx_plugin.install import skills
from tfx_plugin.state.text import printable


@command("list")
def list_skills() -> Output:
    """List the installed skills: those of triflux, and those that --skill can hand to a worker."""
    found = skills.listing(find_root(Path.cwd()))
    width = max((len(skill.name) for skill in found), default=0)
    room = max(shutil.get_terminal_size((140, 24)).columns - width - 4, 30)
    lines = []
    for source, group in itertools.groupby(found, key=lambda skill: skill.source):
        lines.append(style(source, bold=True))
        for skill in group:
            lines.append(
                printable(f"  {skill.name:{width}}  {textwrap.shorten(skill.description, room, placeholder='…')}")
            )
    return Output({"skills": found}, "\n".join(lines))


@command()
@click.argument("path", type=click.Path(path_type=Path))
def forge(path: Path) -> Output:
    """Check the skill at PATH, its folder or its SKILL.md, with `claude plugin validate` and a few extra rules."""
    folder = (path.parent if path.is_file() else path).resolve()
    found = skills.validate(folder)
    text = "\n".join(found) or f"{folder.name} is a valid skill."
    return Output({"valid": not found, "problems": found}, printable(text), exit_code=1 if found else 0)
