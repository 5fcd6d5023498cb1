"""Finding out whether a lane really answers."""

import tempfile
from pathlib import Path

from tfx_plugin.flows.afterwards import watching
from tfx_plugin.flows.intake import auto
from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.runs.receipt import Receipt

_SECONDS = 120


def try_lane(lane: str) -> Receipt:
    """An ordinary read-only run, in an empty folder so that no code leaves the machine."""
    with tempfile.TemporaryDirectory(prefix="tfx-probe-") as folder:
        plan = auto.plan(Asked("Answer with the one word: ready", cli=lane, role="explore"), Path(folder))
        record = watching.find(plan.start(), plan.root)
        try:
            run = watching.wait(record, _SECONDS)
        except KeyboardInterrupt:
            watching.cancel(record)
            raise
        return watching.cancel(record) if run.status == "running" else run
