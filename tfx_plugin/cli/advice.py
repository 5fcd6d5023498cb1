"""Commands that change nothing and advise: analyze, plan, debate and panel."""

from typing import Any

from tfx_plugin.cli import options, params, work
from tfx_plugin.cli.output import Output, command

_advisers = options.together(params.lead, options.council, params.context, options.launching)


@command()
@options.task_named("QUESTION")
@options.depth
@params.cli
@_advisers
def analyze(**given: Any) -> Output:
    """Have QUESTION answered from the code. With --deep, three vendors answer blind, and their findings are counted."""
    flags = _seated(work.with_task(given))
    return work.launch(flags | {"flow": "consensus" if flags["council"] else "quick", "role": "analyst"})


@command()
@options.task
@options.depth
@params.cli
@_advisers
def plan(**given: Any) -> Output:
    """Have a plan for TASK written and saved. With --deep, an architect and a critic of other vendors go over it."""
    return work.launch(_seated(work.with_task(given)) | {"flow": "plan", "role": "planner"})


@command()
@options.task_named("QUESTION")
@options.motion
@_advisers
def debate(**given: Any) -> Output:
    """Have three vendors score the options for QUESTION, and print the table, the winner and the dissent."""
    return work.launch(work.with_task(given) | {"mode": "consensus", "shape": "debate"})


@command()
@options.task_named("QUESTION")
@options.experts
@_advisers
def panel(**given: Any) -> Output:
    """Put QUESTION to simulated experts, played by three vendors, and count what they agree on."""
    return work.launch(work.with_task(given) | {"mode": "consensus", "shape": "panel"})


def _seated(flags: dict[str, Any]) -> dict[str, Any]:
    """Where one lane is asked, that one is the lead."""
    if flags["lead"] and not flags["council"] and flags["cli"] == "auto":
        return flags | {"cli": flags["lead"]}
    return flags
