"""tfx research."""

from pathlib import Path
from typing import Any

import click

from tfx_plugin.cli import options, params, work
from tfx_plugin.cli.output import Output, command
from tfx_plugin.flows.advice.research import DEPTHS, Commission, free_path


@command()
@options.task_named("QUESTION")
@click.option("--deep/--quick", "council", default=None, help="Ask three vendors, or make one search on one lane.")
@click.option("--auto", is_flag=True, help="Frame sub-questions, and follow up the gaps that the answers leave.")
@click.option(
    "--depth", type=click.Choice(list(DEPTHS), case_sensitive=False),
    help="How far each lane goes.  [default: standard; quick with --quick]",
)  # fmt: skip
@click.option(
    "--output", type=click.Path(path_type=Path), metavar="FILE", help="Also save the report as this new file."
)
@params.cli
@params.context
@options.council
@params.lead
@options.launching
def research(**given: Any) -> Output:
    """Research a question on the web, and save a report: each claim with its sources and who backs it.

    The sources are those that the lanes name; triflux does not fetch them.
    """
    flags = work.with_task(given)
    depth = flags.pop("depth") or ("quick" if flags["council"] is False else "standard")
    output = flags.pop("output")
    commission = Commission(depth, flags.pop("auto"), output and str(free_path(params.here(), output)))
    flags |= {"flow": "research", "particulars": commission, "council": bool(flags["council"])}
    return work.launch(flags | {"role": DEPTHS[depth].role})
