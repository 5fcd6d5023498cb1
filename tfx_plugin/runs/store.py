"""The run store: one SQLite file, with a column for what is searched and JSON for the rest."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfx_plugin.runs.migrations import MIGRATIONS, SQL_FUNCTIONS
from tfx_plugin.runs.records import Job, Request, RunRecord, decode, encode
from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError


class Store:
    """Safe to share between threads. Close it before a fork."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._path = Path(paths.state_dir(), "runs.db")
        with self._explained():
            paths.private_state_dir()
            self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL;")
            if self._version() != len(MIGRATIONS):
                self._migrate()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """The block's queries take effect together. No other thread may use this store meanwhile."""
        with self._explained(), self._db:
            self.query("BEGIN IMMEDIATE")
            yield

    def add(self, run: RunRecord, request: Request) -> None:
        with self._lock, self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            row = (run.id, os.fsencode(run.root), run.status, run.started, encode(run))
            self._db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", row)
            self._db.execute("INSERT INTO requests VALUES (?, ?)", (run.id, encode(request)))

    def save(self, run: RunRecord) -> None:
        self.query("UPDATE runs SET status = ?, record = ? WHERE id = ?", run.status, encode(run), run.id)

    def delete(self, run_id: str) -> None:
        self.query("DELETE FROM runs WHERE id = ?", run_id)

    def get(self, run_id: str) -> RunRecord:
        for run in self._runs("WHERE id = ?", run_id):
            return run
        raise TfxError(f"run {run_id} has been removed", fix="`tfx status` lists the runs")

    def with_prefix(self, prefix: str) -> list[RunRecord]:
        return self._runs("WHERE id BETWEEN ? AND ? LIMIT 10", prefix, prefix + "~")

    def latest(self, root: Path | None, limit: int) -> list[RunRecord]:
        if root is None:
            return self._runs("ORDER BY started DESC LIMIT ?", limit)
        return self._runs("WHERE root = ? ORDER BY started DESC LIMIT ?", os.fsencode(root), limit)

    def last_writer(self, root: Path) -> RunRecord | None:
        """The latest run that took a snapshot of this tree."""
        clause = "WHERE root = ? AND json_extract(record, '$.before') IS NOT NULL ORDER BY started DESC LIMIT 1"
        return next(iter(self._runs(clause, os.fsencode(root))), None)

    def open_at(self, root: Path, moment: float) -> list[RunRecord]:
        """The runs that had started by then, and had not ended for the last time. The newest is first."""
        clause = "WHERE root = ? AND started <= ? AND coalesce(json_extract(record, '$.ended') >= ?, true)"
        return self._runs(f"{clause} ORDER BY started DESC", os.fsencode(root), moment, moment)

    def live(self, root: Path) -> list[RunRecord]:
        return self._runs("WHERE root = ? AND status IN ('running', 'parked')", os.fsencode(root))

    def roots(self) -> list[Path]:
        # SELECT DISTINCT would read every run, and this leaps from one root to the next.
        rows = self.query(
            "WITH RECURSIVE roots (root) AS (SELECT min(root) FROM runs UNION ALL"
            " SELECT (SELECT min(root) FROM runs WHERE root > roots.root) FROM roots WHERE root IS NOT NULL)"
            " SELECT root FROM roots WHERE root IS NOT NULL"
        )
        return [Path(os.fsdecode(root)) for root in rows]

    def started_before(self, moment: float) -> list[RunRecord]:
        return self._runs("WHERE started < ? ORDER BY started", moment)

    def request(self, run_id: str) -> Request:
        return decode(Request, self.query("SELECT record FROM requests WHERE run = ?", run_id)[0])

    def save_request(self, run_id: str, request: Request) -> None:
        self.query("UPDATE requests SET record = ? WHERE run = ?", encode(request), run_id)

    def step(self, run_id: str, name: str) -> str | None:
        return next(iter(self.query("SELECT result FROM steps WHERE run = ? AND name = ?", run_id, name)), None)

    def save_step(self, run_id: str, name: str, result: str) -> None:
        self.query("INSERT OR REPLACE INTO steps VALUES (?, ?, ?)", run_id, name, result)

    def save_job(self, job: Job) -> None:
        self.query(
            "INSERT INTO jobs VALUES (?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET session = excluded.session, record = excluded.record",
            *(job.id, job.run_id, job.session, encode(job)),
        )

    def job(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("WHERE id = ?", job_id)), None)

    def jobs(self, run_id: str) -> list[Job]:
        return self._jobs("WHERE run = ?", run_id)

    def jobs_in_session(self, session: str) -> list[Job]:
        return self._jobs("WHERE session = ?", session)

    def _runs(self, clause: str, *values: object) -> list[RunRecord]:
        return [decode(RunRecord, text) for text in self.query(f"SELECT record FROM runs {clause}", *values)]

    def _jobs(self, clause: str, *values: object) -> list[Job]:
        return [decode(Job, text) for text in self.query(f"SELECT record FROM jobs {clause} ORDER BY rowid", *values)]

    def query(self, sql: str, *values: object) -> list[Any]:
        """The first column of each row."""
        with self._lock, self._explained():
            return [row[0] for row in self._db.execute(sql, values)]

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0])

    def _migrate(self) -> None:
        from filelock import FileLock

        # SQLite does not wait for other connections when it switches to WAL.
        with FileLock(f"{self._path}.lock"):
            version = self._version()
            if version > len(MIGRATIONS):
                raise TfxError(f"{self._path} was written by a newer triflux", fix="update triflux")
            self._db.execute("PRAGMA journal_mode = WAL")
            for function in SQL_FUNCTIONS:
                self._db.create_function(function.__name__, 1, function)
            for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
                self._db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            fix = "make that folder writable and free some space, or point XDG_STATE_HOME at another"
            raise TfxError(f"cannot keep runs in {self._path.parent}: {error}", fix=fix) from error
        except sqlite3.DatabaseError as error:
            fix = f"move it aside to start a new one; logs and answers stay in {self._path.parent / 'runs'}"
            raise TfxError(f"{self._path} is damaged: {error}", fix=fix) from error
