"""The command that maps a repository."""

from pathlib import Path

import click

from tfx_plugin.cli import options
from tfx_plugin.cli.output import Output, command
from tfx_plugin.git.command import find_root
from tfx_plugin.index import page


@command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--budget", type=click.IntRange(200, 100_000), default=page.BUDGET, metavar="TOKENS", show_default=True,
    help=f"The maximum size of the map, counting {page.BYTES_PER_TOKEN} bytes as one token.",
)  # fmt: skip
def index(folder: Path | None, budget: int) -> Output:
    """Print a map of this repository, or of FOLDER: entry points, commands, layout and main symbols.

    No model is called. To give the map to workers, add --index to `tfx auto` or `tfx multi`.
    """
    drawn = page.build_map(folder.resolve() if folder else find_root(options.here()), budget)
    return Output(drawn, drawn.text)
