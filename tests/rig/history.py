"""Made-up past runs, written straight into the store of this process's home."""

import time

from tfx_plugin.lanes import Tokens
from tfx_plugin.runs.records import Job, Request, RunRecord


def add_run(store, run_id, root, *, age=0, status="done", flow="quick", lanes=("codex",), cli=None):
    """A run that started `age` seconds ago, with a job of 100 tokens in and 10 out on each lane."""
    started = time.time() - age
    ended = None if status == "running" else started + 1
    record = RunRecord(run_id, str(root), flow, f"task {run_id}", "read", started, status, ended)
    store.add(record, Request(flow, record.title, str(root), "executor", "read"))
    for number, lane in enumerate(lanes, start=1):
        spent = {"outcome": "ok", "tokens": Tokens(100, 10), "cli": cli or lane}
        store.save_job(Job(f"{run_id}.{number}", "work", "executor", lane, "model", None, started, **spent))
    return record
