"""Finding out whether a lane really answers."""

import tempfile
from pathlib import Path

from tfx_plugin import flows
from tfx_plugin.launch.plan import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs import lookup
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.receipt import Receipt, wait_for_receipt

_SECONDS = 120


def try_lane(lane: str) -> Receipt:
    """An ordinary read-only run, in an empty folder so that no code leaves the machine."""
    with tempfile.TemporaryDirectory(prefix="tfx-probe-") as folder:
        options = Options("Answer with the one word: ready", cli=lane, role="explore")
        plan = plan_run(FlowChoice(flows.DEFAULT), options, flows.NoParams(), Path(folder))
        record = lookup.find_run(plan.start(), Path(folder))
        try:
            run = wait_for_receipt(record, _SECONDS)
        except KeyboardInterrupt:
            cancel_run(record)
            raise
        return cancel_run(record) if run.status == "running" else run
