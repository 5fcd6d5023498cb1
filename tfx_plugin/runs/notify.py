"""Running the user's `notify` command, in a process of its own so that it cannot hold up the run."""

import json
import os
import sys
from pathlib import Path

from tfx_plugin.config import settings
from tfx_plugin.runs import lookup, process
from tfx_plugin.runs.records import FORMAT_VERSION, public_fields
from tfx_plugin.runs.run import Run
from tfx_plugin.state import locks, paths, programs
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line

SECONDS = 60


def start(run: Run) -> None:
    """The receipt is saved first, as the run may have been resumed by the time the command reads it."""
    saved = run.record.folder / f"notify-{run.record.resumes}.json"
    receipt = {"version": FORMAT_VERSION, **lookup.receipt(run.store, run.record).as_json}
    saved.write_text(json.dumps(receipt, default=public_fields), encoding="utf-8")
    with locks.hold(f"{saved}.lock") as lock, run.record.log_path.open("ab") as log:
        process.start_detached(__name__, str(saved), str(run.root), lock=lock, log=log)


def _main(saved: str, root: str) -> None:
    """It runs outside any sandbox, so neither its folder nor its PATH is one that a worker could write."""
    paths.distrust(root)
    env = os.environ | {"PATH": os.pathsep.join(paths.split_search_path()[0])}
    try:
        if wanted := settings.load_notify():
            argv, receipt = programs.shell_line(wanted.command), Path(saved).read_text(encoding="utf-8")
            programs.output(argv, name="notify", cwd=Path.home(), env=env, stdin=f"{receipt}\n", seconds=SECONDS)
    except TfxError as error:
        sys.exit(one_line(error.message, 400))


if __name__ == "__main__":
    _main(*sys.argv[1:])
