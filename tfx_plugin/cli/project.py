"""Commands on the project's own settings."""

from pathlib import Path

from tfx_plugin.cli.output import Output, command
from tfx_plugin.config import approvals, settings
from tfx_plugin.git.workspace import find_root
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.terminal import inert


@command()
def approve() -> Output:
    """Allow the check in this project's .triflux/config.toml to run.

    It runs with your rights, so read it first. The approval holds until its text changes.
    """
    root = find_root(Path.cwd())
    check = settings.load(root).project_check
    if check is None:
        raise Misuse(f"{settings.project_path(root)} names no check", fix='add one, such as: check = "pytest -q"')
    approvals.approve(root, check)
    return Output({"approved": [check]}, inert(f"Approved for {root}: {check}"))
