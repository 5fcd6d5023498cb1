"""The flags of the Node triflux's /tfx-auto that have no place in our help, read as ours."""

from typing import Any

import click

from tfx_plugin.cli import options
from tfx_plugin.state.errors import Misuse

_SWARM = 3


class Workers(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(_SWARM if value == "swarm" else value, param, ctx)


accepted = options.together(
    click.option("--risk-tier", type=click.Choice(["auto", "low", "medium", "high"]), hidden=True),
    click.option("--isolation", type=click.Choice(["none", "worktree"]), hidden=True),
    click.option("--remote", hidden=True),
    click.option("--no-claude-native", is_flag=True, hidden=True),
)


def translated(flags: dict[str, Any]) -> dict[str, Any]:
    is_team, notices = flags["parallel"] > 1, list(flags.get("notices", ()))
    # Every worker is a CLI already, never a subagent.
    del flags["no_claude_native"]
    if tier := flags.pop("risk_tier"):
        flags["mode"] = flags["mode"] or {"low": "quick", "medium": "quick", "high": "deep"}.get(tier)
    if flags.pop("isolation") == ("none" if is_team else "worktree"):
        notices.append("--isolation was ignored: a team always works in worktrees, and one worker in your folder")
    if flags.pop("remote"):
        if is_team:
            raise Misuse("--remote cannot take a team to a host", fix="pass --fleet, or use `tfx remote --host`")
        notices.append("--remote was ignored: for a session on another host, use `tfx remote --host`")
    return flags | {"notices": tuple(notices)}
