"""Made-up past runs, written straight into the store of this process's home."""

import time
from dataclasses import replace

from tfx_plugin.consensus.findings import Finding, Source
from tfx_plugin.consensus.history import Entry
from tfx_plugin.lanes import Tokens
from tfx_plugin.runs.records import Job, Request, RunRecord
from tfx_plugin.steps.findings import save_entry


def add_run(
    store, run_id, root, *, age=0, status="done", flow="quick", lanes=("codex",), cli=None, asked=None, **fields
):
    """A run that started `age` seconds ago, with a job of 100 tokens in and 10 out on each lane.

    `fields` are its record's, and `asked` has those of its request.
    """
    started = time.time() - age
    ended = None if status == "running" else started + 1
    record = RunRecord(run_id, str(root), flow, f"task {run_id}", "read", started, status, ended)
    record = replace(record, **fields)
    store.add(record, replace(Request(flow, record.title, str(root), "executor", record.access), **asked or {}))
    for number, lane in enumerate(lanes, start=1):
        spent = {"outcome": "ok", "tokens": Tokens(100, 10), "cli": cli or lane}
        store.save_job(Job(f"{run_id}.{number}", "work", "executor", lane, "model", None, started, **spent))
    return record


def add_finding(store, root, finding_id, state="open", **fields):
    finding = Finding(f"bug {finding_id}", id=finding_id, votes=1, standing="disputed", sources=[Source("codex", 0)])
    save_entry(store, root, Entry(replace(finding, **fields), "gone", "main", "", state))
