"""The run store's schema, as the migrations that build it. Append only: `user_version` counts those that have run."""

import json
from typing import Any

_TABLES = """
    CREATE TABLE runs (id TEXT PRIMARY KEY, root BLOB NOT NULL, status TEXT NOT NULL,
                       started REAL NOT NULL, record TEXT NOT NULL);
    CREATE INDEX runs_by_root ON runs (root, started);
    CREATE INDEX runs_by_status ON runs (root, status);
    CREATE INDEX runs_by_start ON runs (started);
    CREATE TABLE requests (run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE, record TEXT NOT NULL);
    CREATE TABLE jobs (id TEXT PRIMARY KEY, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
                       session TEXT, record TEXT NOT NULL);
    CREATE INDEX jobs_by_run ON jobs (run);
    CREATE INDEX jobs_by_session ON jobs (session);
    CREATE TABLE steps (run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, name TEXT NOT NULL,
                        result TEXT NOT NULL, PRIMARY KEY (run, name));
    CREATE TABLE findings (root BLOB NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (root, id));
    CREATE TABLE agents (name TEXT PRIMARY KEY, registered REAL NOT NULL);
    CREATE TABLE mail (id INTEGER PRIMARY KEY AUTOINCREMENT, recipient TEXT NOT NULL,
                       shown INTEGER NOT NULL DEFAULT 0, record TEXT NOT NULL);
    CREATE INDEX mail_by_recipient ON mail (recipient, id);
"""

# Sums by the hour. Triggers keep them true, whoever writes or removes a run.
_COUNT_RUN = """
    INSERT INTO run_tallies SELECT CAST({row}.started / 3600 AS INTEGER), {row}.status, {sign} {source} WHERE true
    ON CONFLICT (hour, status) DO UPDATE SET runs = runs + excluded.runs
"""
_COUNT_JOB = """
    INSERT INTO job_tallies SELECT
        CAST(json_extract({row}.record, '$.started') / 3600 AS INTEGER),
        json_extract({row}.record, '$.lane'),
        json_extract({row}.record, '$.cli'),
        {sign},
        {sign} * json_extract({row}.record, '$.tokens.input'),
        {sign} * json_extract({row}.record, '$.tokens.output')
    {source} WHERE true
    ON CONFLICT (hour, lane, cli) DO UPDATE
    SET jobs = jobs + excluded.jobs, input = input + excluded.input, output = output + excluded.output
"""
_KEEP_COUNT = """
    {existing};
    CREATE TRIGGER {table}_added AFTER INSERT ON {table} BEGIN {add}; END;
    CREATE TRIGGER {table}_changed AFTER UPDATE ON {table} BEGIN {subtract}; {add}; END;
    CREATE TRIGGER {table}_removed AFTER DELETE ON {table} BEGIN {subtract}; END;
"""
_TOTALS = """
    CREATE TABLE run_tallies (hour INTEGER, status TEXT, runs INTEGER, PRIMARY KEY (hour, status)) WITHOUT ROWID;
    CREATE TABLE job_tallies (hour INTEGER, lane TEXT, cli TEXT, jobs INTEGER, input INTEGER, output INTEGER,
                              PRIMARY KEY (hour, lane, cli)) WITHOUT ROWID;
    CREATE INDEX live_runs ON runs (started) WHERE status IN ('running', 'parked');
    CREATE INDEX reviews ON runs (started) WHERE json_extract(record, '$.flow') = 'review';
"""
for _table, _count in (("runs", _COUNT_RUN), ("jobs", _COUNT_JOB)):
    _TOTALS += _KEEP_COUNT.format(
        table=_table,
        existing=_count.format(row=_table, sign=1, source=f"FROM {_table}"),
        add=_count.format(row="new", sign=1, source=""),
        subtract=_count.format(row="old", sign=-1, source=""),
    )

_FLOW_PARAMS = """
    UPDATE runs SET record = json_set(runs.record, '$.merges', json_extract(requests.record, '$.merges'))
    FROM requests WHERE requests.run = runs.id AND json_extract(requests.record, '$.merges') IS NOT NULL;
    UPDATE requests SET record = with_flow_params(record);
    UPDATE steps SET result = replace(result, '{"piece": ', '{"worker": ') WHERE name GLOB 'merged-????'
"""

# An undo or a merge only moves work that is counted already, and a queue's tasks are runs of their own.
_COUNT_TASK = _COUNT_RUN.replace("true", "json_extract({row}.record, '$.flow') NOT IN ('undo', 'merge', 'queue')")
_TOTALS_OF_TASKS = """
    DROP TRIGGER runs_added; DROP TRIGGER runs_changed; DROP TRIGGER runs_removed; DELETE FROM run_tallies;
""" + _KEEP_COUNT.format(
    table="runs",
    existing=_COUNT_TASK.format(row="runs", sign=1, source="FROM runs"),
    add=_COUNT_TASK.format(row="new", sign=1, source=""),
    subtract=_COUNT_TASK.format(row="old", sign=-1, source=""),
)

# A run only notes that it has changed. Whoever searches next brings the index up to date: see search.py.
_SEARCH = """
    CREATE VIRTUAL TABLE run_words USING fts5(words, prefix = '1 2 3', columnsize = 0);
    CREATE TABLE indexed_runs (key INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE REFERENCES runs ON DELETE CASCADE,
                               follows TEXT, facts TEXT NOT NULL);
    CREATE INDEX followers ON indexed_runs (follows) WHERE follows IS NOT NULL;
    CREATE TRIGGER index_removed AFTER DELETE ON indexed_runs BEGIN DELETE FROM run_words WHERE rowid = old.key; END;
    CREATE TABLE stale_runs (run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE) WITHOUT ROWID;
    INSERT INTO stale_runs SELECT id FROM runs;
""" + "".join(
    f"CREATE TRIGGER {table}_{event}_stale AFTER {event} ON {table}"
    f" BEGIN INSERT INTO stale_runs VALUES (new.{run}) ON CONFLICT DO NOTHING; END;"
    for table, event, run in (
        ("runs", "insert", "id"),
        ("runs", "update", "id"),
        ("jobs", "insert", "run"),
        ("steps", "insert", "run"),
    )
)

_TOTALS_BY_LANE = "CREATE INDEX job_tallies_by_lane ON job_tallies (lane, cli, hour, jobs, input, output);"

MIGRATIONS = (_TABLES, _TOTALS, _FLOW_PARAMS, _TOTALS_OF_TASKS, _SEARCH, _TOTALS_BY_LANE)


def with_flow_params(stored: str) -> str:
    """A request that has every flow's fields, with those of its own flow moved into `params`."""
    request = json.loads(stored)
    flow, team, own = request["flow"], request.pop("team"), request.pop("particulars")
    council = {"lanes": request.pop("voices"), "lead": request.pop("lead")}
    source, branches = request.pop("merges"), request.pop("branches")
    params: dict[str, Any] = {"session": own} if flow == "live_merge" else json.loads(own or "{}")
    if flow in ("qa", "review", "plan", "research"):
        params |= council | {"deep": bool(council["lanes"])}
    elif flow in ("deep", "deslop", "refine", "consensus", "debate", "panel"):
        params |= council
    if flow in ("deep", "team") and team:
        params |= {"parallel": team["size"], "agents": team["lanes"], "subtasks": team["assigned"]}
        params["lead"] = council["lead"]
    elif flow == "race":
        params["agents"] = team["lanes"]
    elif flow == "panel":
        params["members"] = params.pop("experts")
    elif flow == "merge":
        params, request["fleet"] = {"source": source, "branches": branches}, None
    worktrees = team and {"copy": team["copy"], "setup": team["setup"]}
    return json.dumps(request | {"worktrees": worktrees, "params": json.dumps(params)})


SQL_FUNCTIONS = (with_flow_params,)
