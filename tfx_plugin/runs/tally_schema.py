"""The store's migration for sums by the hour. Triggers keep them true, whoever writes or removes a run."""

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


def _counting(table: str, count: str) -> str:
    """Count the rows that are there, and every change from then on."""
    add, subtract = count.format(row="new", sign=1, source=""), count.format(row="old", sign=-1, source="")
    return f"""
        {count.format(row=table, sign=1, source=f"FROM {table}")};
        CREATE TRIGGER {table}_added AFTER INSERT ON {table} BEGIN {add}; END;
        CREATE TRIGGER {table}_changed AFTER UPDATE ON {table} BEGIN {subtract}; {add}; END;
        CREATE TRIGGER {table}_removed AFTER DELETE ON {table} BEGIN {subtract}; END;
    """


TALLIES = f"""
    CREATE TABLE run_tallies (hour INTEGER, status TEXT, runs INTEGER, PRIMARY KEY (hour, status)) WITHOUT ROWID;
    CREATE TABLE job_tallies (hour INTEGER, lane TEXT, cli TEXT, jobs INTEGER, input INTEGER, output INTEGER,
                              PRIMARY KEY (hour, lane, cli)) WITHOUT ROWID;
    CREATE INDEX live_runs ON runs (started) WHERE status IN ('running', 'parked');
    CREATE INDEX reviews ON runs (started) WHERE json_extract(record, '$.flow') = 'review';
    {_counting("runs", _COUNT_RUN)}
    {_counting("jobs", _COUNT_JOB)}
"""
