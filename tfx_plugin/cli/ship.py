"""The command that releases triflux itself."""

import click

from tfx_plugin import release
from tfx_plugin.cli import options, views
from tfx_plugin.cli.output import Output, command, echo
from tfx_plugin.state.text import printable


@command()
@click.argument("version", required=False)
@click.option("--execute", is_flag=True, help="Make the release. Without this, say what it would be.")
def ship(version: str | None, execute: bool) -> Output:
    """Release triflux from its own checkout: version, changelog, tests, build, commit and tag. Pushes nothing.

    VERSION is X.Y.Z, major, minor or patch. By default it is the present version if that has no tag, else patch.
    """
    planned = release.plan(options.here(), version)
    built = release.ship(planned, lambda line: echo(printable(line), err=True)) if execute else []
    facts = {
        "tag": planned.tag,
        "dry_run": not execute,
        "changed": list(planned.edits),
        "notes": planned.notes,
        "built": built,
        "next": f"git push --atomic origin HEAD {planned.tag}" if execute else f"tfx ship {planned.version} --execute",
    }
    rows = [
        ("released" if execute else "dry run", f"{planned.tag}, on {planned.branch}"),
        ("changes", ", ".join(planned.edits) or "no file"),
        ("tests", release.TESTS),
        *(("built", path) for path in built),
        ("next", str(facts["next"])),
    ]
    return Output(facts, f"{views.rows(rows)}\n\n{printable(planned.notes)}")
