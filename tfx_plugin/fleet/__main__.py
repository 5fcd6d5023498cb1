"""The child process of `runs.fleet_query`: it makes one request to Temporal, and prints the result as JSON."""

import dataclasses
import sys
from concurrent.futures import ThreadPoolExecutor

from tfx_plugin.config.settings import load_fleet
from tfx_plugin.fleet import extra
from tfx_plugin.runs.records import Problem, encode
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import TfxError


def workers() -> object:
    from tfx_plugin.fleet import temporal

    return temporal.query_workers(load_fleet())


def cancel(run_id: str) -> object:
    """Cancel a run's remote jobs, and count those that returned work. That work is kept for `tfx resume`."""
    from tfx_plugin.fleet import remote_jobs

    with Store() as store:
        pending = remote_jobs.outstanding(store.get(run_id))
        with ThreadPoolExecutor(len(pending) or 1) as pool:
            cancelled = list(pool.map(remote_jobs.FleetClient(load_fleet()).cancel, pending))
        for job in store.jobs(run_id):
            if job.outcome is None:
                store.save_job(dataclasses.replace(job, outcome="cancelled"))
    for remote_job in cancelled:
        if not remote_job.reply:
            remote_job.close()
    return sum(bool(remote_job.reply) for remote_job in cancelled)


if __name__ == "__main__":
    _, verb, *arguments = sys.argv
    try:
        extra.require()
        print(encode({"answer": cancel(*arguments) if verb == "cancel" else workers()}))
    except TfxError as error:
        print(encode({"error": Problem(error.message, error.fix)}))
