"""`tfx multi`: starting a team, with the flags of the Node triflux too."""

import os
import re
from typing import Any

import click

from tfx_plugin.cli import options, work
from tfx_plugin.cli.multi_verbs import VERBS, closing_lines
from tfx_plugin.cli.output import Command, Output
from tfx_plugin.runs.receipt import Receipt
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals.panes import LAYOUTS

_WORKERS = 3
_IDLE_SWITCHES = (
    "--verbose", "--auto-attach", "--no-auto-attach", "--dashboard", "--no-dashboard", "--no-progressive",
    "--native-bridge", "-nb",
)  # fmt: skip
_IDLE_OPTIONS = (
    "--model", "-m", "--mcp-profile", "--dashboard-layout", "--dashboard-size", "--dashboard-anchor",
    "--native-bridge-mode",
)  # fmt: skip


class _Multi(Command):
    """Its first word may be a verb, and a flag that it does not know only warns."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        first = next((word for word in args if word != "--json"), "")
        if first in VERBS:
            args.remove(first)
            return VERBS[first].make_context(f"{info_name} {first}", args, parent, **extra)
        return super().make_context(info_name, args, parent, **extra)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        declared = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        known = {name: option for option in declared for name in option.opts}
        kept: list[str] = []
        while args and args[0] != "--":
            flag = re.match(r"(--?[a-zA-Z][\w-]*)(=|\Z)", args[0])
            option = known.get(flag[1]) if flag else None
            count = 2 if flag and option and not (option.is_flag or flag[2]) else 1
            if flag and (option is None or option.hidden):
                ctx.meta.setdefault("ignored", []).append(flag[1])
            else:
                kept += args[:count]
            args = args[count:]
        return super().parse_args(ctx, kept + args)


@click.command(cls=_Multi)
@options.task
@click.option(
    "--assign", multiple=True, metavar="CLI:PROMPT[:ROLE]",
    help="One worker's task; repeat it for each. No planner runs, and TASK, if given, is context for them all.",
)  # fmt: skip
@click.option(
    "--parallel", type=click.IntRange(min=2), metavar="N",
    help=f"Split TASK among up to N workers.  [default: one for each of --agents, else {_WORKERS}]",
)  # fmt: skip
@options.team
@options.worker
@options.persistence
@click.option(
    "--layout", type=click.Choice(list(LAYOUTS), case_sensitive=False), default="2x2", metavar="2x2|1xN|Nx1",
    help="Panes in a grid, side by side, or stacked.  [default: 2x2]",
)  # fmt: skip
@click.option(
    "--teammate-mode", "--mode", type=click.Choice(["auto", "tmux", "headless", "wt", "in-process"]), default="auto",
    help="auto and tmux open panes where tmux is installed; the others open none.  [default: auto]",
)  # fmt: skip
@click.option("--native-bridge-ui", is_flag=True, help="Add rows to `claude agents`, as is the default.")
@click.option("--cwd", type=click.Path(exists=True, file_okay=False), help="Work in this folder.")
@options.launching
@options.together(
    *(click.option(name, is_flag=True, hidden=True, expose_value=False) for name in _IDLE_SWITCHES),
    *(click.option(name, hidden=True, expose_value=False) for name in _IDLE_OPTIONS),
)
def multi(**given: Any) -> Output:
    """Split TASK among a team, each worker in a worktree of its own; then merge, check and land their work.

    \b
    tfx multi status [ID]            where each worker stands
    tfx multi attach [ID]            watch their tmux panes
    tfx multi send [ID] WORKER TEXT  add to a worker's task
    tfx multi stop [ID] [WORKER]     stop one worker, or the team
    tfx multi list                   this repository's teams

    Here, --timeout 0 waits without a limit.
    """
    flags = work.with_task(given)
    if flags.pop("native_bridge_ui") and flags["no_native_bridge_ui"]:
        raise Misuse("--native-bridge-ui does not go with --no-native-bridge-ui", fix="drop one of them")
    if cwd := flags.pop("cwd"):
        os.chdir(cwd)
    layout, has_panes = flags.pop("layout"), flags.pop("teammate_mode") in ("auto", "tmux")
    ignored = dict.fromkeys(click.get_current_context().meta.get("ignored", []))
    notices = (*flags.get("notices", ()), *(f"{flag} has no meaning here, and was ignored" for flag in ignored))
    flags |= _division(flags) | {"notices": notices, "timeout": flags["timeout"] or None}
    output = work.launch(flags, layout=layout if has_panes else None)
    if isinstance(output.data, Receipt) and not output.data.is_live:
        return Output(output.data, f"{output.text}\n{closing_lines(output.data)}", output.exit_code)
    return output


def _division(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that say who does what."""
    task = flags["task"].strip()
    if flags["assign"]:
        if flags["parallel"]:
            raise Misuse("--parallel does not go with --assign", fix="drop one of them")
        context = f"{task}\n\n{flags['context']}".strip()
        return {"task": task or "; ".join(flags["assign"]), "context": context, "parallel": 1}
    if 0 < len(words := task.split()) <= 2 and words[0] in VERBS:
        raise Misuse(f"'{task}' reads as a command, not a task", fix=f"run `tfx multi {task}`, or say more")
    lanes = len([name for name in flags["agents"].split(",") if name.strip()])
    return {"parallel": flags["parallel"] or (lanes if lanes > 1 else _WORKERS)}
