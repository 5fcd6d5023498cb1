"""The commands of `tfx`, by task, and finding the one that was meant."""

import importlib
import shlex

import click

from tfx_plugin.cli.output import WHOLE_SENTENCE

# Each command's module, which is imported only when needed. `tfx --help` lists them in this order.
SECTIONS = {
    "Change code": {
        "auto": "auto",
        "qa": "mending",
        "multi": "multi",
        "deslop": "mending",
        "refine": "refine",
        "tx": "tx",
        "loop": "loop",
    },
    "Review and ask": {
        "review": "review",
        "findings": "findings",
        "consensus": "consensus",
        "plan": "advice",
        "analyze": "advice",
        "debate": "advice",
        "panel": "advice",
        "research": "research",
        "index": "index",
        "route": "auto",
    },
    "Follow a run": {"status": "runs", "wait": "runs", "result": "runs", "logs": "runs", "diff": "runs"},
    "Act on a run": {
        "undo": "runs",
        "reply": "sequels",
        "cancel": "runs",
        "resume": "sequels",
        "merge": "sequels",
        "gc": "runs",
    },
    "Other sessions and machines": {"live": "live", "remote": "remote", "fleet": "fleet", "hub": "hub", "wt": "wt"},
    "Set up": {
        "setup": "setup",
        "doctor": "doctor",
        "approve": "project",
        "profile": "profile",
        "mcp": "mcp",
        "completion": "about",
        "update": "setup",
        "uninstall": "setup",
    },
    "More": {
        "usage": "usage",
        "hud": "usage",
        "list": "skills",
        "forge": "forge",
        "ship": "ship",
        "version": "about",
        "route-sh": "route_sh",
    },
}
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}


class Menu(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            ctx.fail(f"There is no command '{args[0]}'. {_what_was_meant(args)}".rstrip())
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, section in SECTIONS.items():
            shown = {name: command for name in section if not (command := _load(name)).hidden}
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), c.get_short_help_str(WHOLE_SENTENCE)) for n, c in shown.items()])


def _load(name: str) -> click.Command:
    module = importlib.import_module(f"{__package__}.{_MODULES[name]}")
    return next(value for value in vars(module).values() if isinstance(value, click.Command) and value.name == name)


def _what_was_meant(words: list[str]) -> str:
    import difflib

    from tfx_plugin.templates.catalog import catalog

    name = words[0].removeprefix("/").removeprefix("tfx-")
    if runs := next((skill.runs for skill in catalog() if skill.name == f"tfx-{name}"), None):
        return f"In a terminal, /tfx-{name} is `tfx {runs}`."
    if near := difflib.get_close_matches(name, _MODULES, n=1, cutoff=0.75):
        return f"Did you mean `tfx {near[0]}`?"
    is_sentence = len(words) > 1 and not words[1].startswith("-")
    return f"If that is a task, run `tfx auto {shlex.join(words)}`." if is_sentence or " " in name else ""
