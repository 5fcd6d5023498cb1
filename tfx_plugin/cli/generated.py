"""The files of the repository that are rendered from the code. `scripts/render` writes them."""

from dataclasses import asdict
from pathlib import Path

import click

from tfx_plugin.cli.main import tfx
from tfx_plugin.cli.wt import wt
from tfx_plugin.config import files
from tfx_plugin.config.settings import FleetSettings, Limits
from tfx_plugin.hooks.loop import anchor
from tfx_plugin.routing.roles import role_table
from tfx_plugin.templates.catalog import catalog, skill_files
from tfx_plugin.templates.render import render


def generated_files() -> dict[str, str]:
    roles = role_table().roles.values()
    facts = {
        "writers": [role.name for role in roles if role.access != "read"],
        "readers": [role.name for role in roles if role.access == "read"],
        "anchor_name": anchor.DEFAULT_NAME,
        "anchor_characters": anchor.MAX_CHARACTERS,
    }
    return {
        **skill_files(facts),
        **{f"agents/{name}.md": render(f"agents/{name}") for name in ("advisor", "searcher")},
        "docs/commands.md": render("docs/commands", commands=_helps()),
        "docs/roles.md": render("docs/roles", table=role_table()),
        "docs/settings.md": _settings(),
        "docs/skills.md": render("docs/skills", skills=catalog()),
    }


def _settings() -> str:
    tables = {"fleet": asdict(FleetSettings()), "limits": asdict(Limits())}
    defaults = {f"{name}.{key}": value for name, values in tables.items() for key, value in values.items()}
    return render(
        "docs/settings", user=files.schema_keys("user"), project=files.schema_keys("project"), defaults=defaults
    )


def _helps() -> dict[str, str]:
    def walk(command: click.Command, ctx: click.Context) -> dict[str, str]:
        helps = {ctx.command_path: command.get_help(ctx)} if ctx.parent else {}
        if isinstance(command, click.Group):
            for name in command.list_commands(ctx):
                # wt is hidden on some systems, and the page is the same on all.
                if (child := command.get_command(ctx, name)) and (child is wt or not child.hidden):
                    helps |= walk(child, click.Context(child, parent=ctx, info_name=name))
        return helps

    return walk(tfx, click.Context(tfx, info_name="tfx", terminal_width=100, help_option_names=[]))


if __name__ == "__main__":
    for name, text in generated_files().items():
        path = Path(__file__).parents[2] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")
