"""The command that pays off debt: refine."""

from typing import Any

import click

from tfx_plugin.cli import options, params, work
from tfx_plugin.cli.output import Output, command
from tfx_plugin.flows.refining.refinement import ATTEMPTS, KINDS, read_request


@command()
@options.task_named("code|docs|integrity [PATH]... [FOCUS]")
@click.option(
    "--budget", type=click.IntRange(1, 10_000), default=60, metavar="JOBS", show_default=True,
    help="The most jobs that the run may start.",
)  # fmt: skip
@click.option(
    "--max-plans", type=click.IntRange(1, 100), default=5, metavar="N", show_default=True,
    help="How many of the best plans to try.",
)  # fmt: skip
@options.worker
@options.council
@params.lead
@options.launching
def refine(**given: Any) -> Output:
    """Find debt that two vendors agree on, and mend the best of it on a branch, one checked commit for each plan.

    code is architecture and antipatterns; docs holds the text against the code, and changes no code; integrity finds
    states that nothing contains, and pins them with tests. `tfx merge` lands the branch.
    """
    flags = work.with_task(given)
    wanted = read_request(flags["task"], params.here(), budget=flags.pop("budget"), max_plans=flags.pop("max_plans"))
    fixed = {"flow": "refine", "council": True, "particulars": wanted, "retry": "ralph", "max_iterations": ATTEMPTS}
    role = flags["role"] or KINDS[wanted.kind].worker
    return work.launch(flags | fixed | {"task": f"Refine {flags['task']}", "role": role})
