"""The other end of `runs.aside`: one question to Temporal, answered as JSON."""

import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

from tfx_plugin.config.settings import load_fleet
from tfx_plugin.fleet import errands, extra
from tfx_plugin.runs.records import Problem, encode
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import TfxError


def offers() -> object:
    from tfx_plugin.fleet import link

    return link.survey(load_fleet())


def recall(run_id: str) -> object:
    """Stop a run's errands. What they hand in waits in the user's repository for `tfx resume`."""
    from tfx_plugin.fleet.courier import Courier

    with Store() as store:
        out = errands.outstanding(store.get(run_id))
        with ThreadPoolExecutor(len(out) or 1) as pool:
            recalled = list(pool.map(Courier(load_fleet()).recall, out))
        for job in store.jobs(run_id):
            if job.outcome is None:
                store.save_job(dataclasses.replace(job, outcome="cancelled"))
    for errand in recalled:
        if not errand.reply:
            errand.close()
    return sum(bool(errand.reply) for errand in recalled)


if __name__ == "__main__":
    _, verb, *arguments = sys.argv
    try:
        extra.require()
        print(encode({"answer": recall(*arguments) if verb == "recall" else offers()}))
    except TfxError as error:
        print(encode({"error": Problem(error.message, error.fix)}))
