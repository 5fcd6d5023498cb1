"""The command that checks a new skill."""

from pathlib import Path

import click

from tfx_plugin.cli.output import Output, command
from tfx_plugin.install.forge import problems
from tfx_plugin.state.text import printable


@command()
@click.argument("path", type=click.Path(path_type=Path))
def forge(path: Path) -> Output:
    """Check the skill at PATH, its folder or its SKILL.md, with `claude plugin validate` and a few rules more."""
    folder = (path.parent if path.is_file() else path).resolve()
    found = problems(folder)
    text = "\n".join(found) or f"{folder.name} is a valid skill."
    return Output({"valid": not found, "problems": found}, printable(text), exit_code=1 if found else 0)
