"""Commands on the project's own settings."""

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Output, command
from tfx_plugin.config import settings
from tfx_plugin.config.project import save_approval
from tfx_plugin.git.command import find_root
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable


@command()
def approve() -> Output:
    """Allow the commands in this project's .triflux/config.toml to run: its check and its worktree setup.

    They run with your rights, so read them first. An approval holds until the command's text changes.
    """
    root = find_root(options.here())
    project = settings.load(root)
    commands = [text for text in (project.project_check, project.worktree_setup) if text]
    if not commands:
        raise Misuse(f"{settings.project_path(root)} names no command", fix='add one, such as: check = "pytest -q"')
    for text in commands:
        save_approval(root, text)
    return Output({"approved": commands}, "\n".join(printable(f"Approved for {root}: {text}") for text in commands))
