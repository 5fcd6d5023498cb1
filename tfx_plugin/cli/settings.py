"""Commands that change settings: the Codex profiles, and the approval of a project's commands."""

from pathlib import Path

import click

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Command, Output, command, style
from tfx_plugin.config import settings
from tfx_plugin.config.settings import sandbox_request, save_approval
from tfx_plugin.git.command import find_root
from tfx_plugin.install import profiles
from tfx_plugin.install.profiles import Profile
from tfx_plugin.install.user_files import shown
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import printable

_EFFORTS = click.Choice(["low", "medium", "high", "xhigh", "max", "ultra"], case_sensitive=False)


@click.group()
def profile() -> None:
    """Show and change the Codex profiles, which give each role its model and effort."""


@profile.command("list", cls=Command)
def list_profiles() -> Output:
    """List the profiles, and the roles that use each."""
    found = profiles.listing(_available())
    rows = [("PROFILE", "MODEL", "EFFORT", "ROLES")]
    rows += [(each.name, each.model or "-", each.effort or "-", ", ".join(each.roles)) for each in found]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return Output({"profiles": found}, "\n".join([style(header, dim=True), *map(printable, lines)]))


@profile.command(cls=Command)
@click.argument("name")
def show(name: str) -> Output:
    """Show one profile."""
    found = profiles.find(name, _available())
    return Output(found, _text(found))


@profile.command("set", cls=Command)
@click.argument("name")
@click.option("--model", help="A model's id, as `codex debug models` lists them.")
@click.option("--effort", type=_EFFORTS, help="The reasoning effort.")
def set_profile(name: str, model: str | None, effort: str | None) -> Output:
    """Change a profile, or add one. The rest of its file stays as it is."""
    if model is None and effort is None:
        raise Misuse("there is nothing to set", fix="add --model, --effort or both")
    changed = profiles.set_values(name, model, effort, _available())
    return Output(changed, _text(changed))


@profile.command(cls=Command)
@click.argument("name")
def remove(name: str) -> Output:
    """Remove a profile's file, keeping a backup. A built-in profile goes back to its defaults."""
    removed, backup = profiles.remove(name, _available())
    verb = "Reset" if removed.built_in else "Removed"
    text = f"{verb} {removed.name}. Its file is now {shown(backup)}."
    return Output({"removed": removed.name, "backup": str(backup)}, printable(text))


def _available() -> AvailableLanes:
    return AvailableLanes(settings.load(find_root(Path.cwd())))


def _text(found: Profile) -> str:
    rows = {
        "model": found.model or "Codex's default",
        "effort": found.effort or "Codex's default",
        "roles": ", ".join(found.roles) or "none",
        "file": shown(found.path) if found.path else "none; these are the built-in values",
    }
    lines = (f"  {style(label.ljust(6), dim=True)}  {printable(value)}" for label, value in rows.items())
    return "\n".join([style(found.name, bold=True), *lines])


@command()
def approve() -> Output:
    """Allow what this project's .triflux/config.toml asks for: its check, its worktree setup and a wider sandbox.

    Read the file first. An approval holds until the text that it covers changes.
    """
    root = find_root(options.here())
    project = settings.load(root)
    commands = [text for text in (project.project_check, project.worktree_setup, sandbox_request(project)) if text]
    if not commands:
        raise Misuse(
            f"{settings.project_path(root)} has nothing to approve", fix='add a check, such as: check = "pytest -q"'
        )
    for text in commands:
        save_approval(root, text)
    return Output({"approved": commands}, "\n".join(printable(f"Approved for {root}: {text}") for text in commands))
