"""A run in progress, as its flow sees it. Whoever holds the run's lock is its record's only writer."""

import contextlib
import copy
import dataclasses
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from tfx_plugin.git.command import GitFailed, git_dir_of
from tfx_plugin.runs.records import Problem, Proof, RunRecord, decode, encode
from tfx_plugin.runs.store import Store
from tfx_plugin.snapshots import Snapshots
from tfx_plugin.state import authorship, files, paths, watchlist
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.literals import Access, Status
from tfx_plugin.state.text import one_line, some_of

T = TypeVar("T")

PARENT_JOBS = "TFX_JOBS"
"""The jobs that a process runs under, outermost first. It limits nesting, and marks what a job leaves running."""

_REPORT_FIELDS = "report.json"
_WATCH = "watch-began"
_SHARED = "shared-files"
_MAX_AUTHORED_FILES = 2000
_MAX_AUTHORED_BYTES = 20_000_000


class Cancelled(Exception):
    """Unwinds a flow, or one worker's part of it, once that has been told to stop."""


class NotDone(TfxError):
    """Ends a flow whose work fell short, with the status that says how."""

    def __init__(self, status: Status, message: str, *, fix: str) -> None:
        super().__init__(message, fix=fix)
        self.status: Status = status


def parent_jobs(env: Mapping[str, str] = os.environ) -> list[str]:
    return env.get(PARENT_JOBS, "").split()


def refuse_writing_in_plan_mode(access: Access) -> None:
    mark = paths.plan_mode_mark(os.environ.get("CLAUDE_CODE_SESSION_ID"))
    if access != "read" and mark and os.path.exists(mark):
        fix = "put it in the plan, and run it once the user has left plan mode; --dry-run and read-only runs work now"
        raise Misuse("Claude Code is in plan mode, and this would change files", fix=fix)


def cancel_request(record: RunRecord, worker: str | None = None) -> Path:
    """A file, because a signal cannot leave a sandbox's pid namespace."""
    return record.folder / (f"cancel-{worker}" if worker else "cancel")


@dataclasses.dataclass
class _Shared:
    record: RunRecord
    lock: threading.RLock
    attempt: str | None = None


class Run:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self.store, self.id, self.root = store, record.id, Path(record.root)
        self.request = store.request(record.id)
        self.worker: str | None = None
        self.env: dict[str, str] = {}
        self._shared = _Shared(record, threading.RLock())

    def for_worker(self, name: str, index: int) -> Self:
        """The same run as one worker of a team sees it: with steps, log lines and a stop of its own."""
        view = copy.copy(self)
        view.worker, view.env = name, {"TFX_WORKER_INDEX": str(index)}
        return view

    @property
    def record(self) -> RunRecord:
        return self._shared.record

    @contextlib.contextmanager
    def editing(self) -> Iterator[RunRecord]:
        """The record, which no other thread changes meanwhile."""
        with self._shared.lock:
            yield self.record

    def update(self, **fields: Any) -> None:
        with self.editing() as record:
            self._shared.record = dataclasses.replace(record, **fields)
            self.store.save(self.record)

    def qualified(self, step: str) -> str:
        return f"{self.worker}_{step}" if self.worker else step

    def step(self, name: str, kind: type[T], work: Callable[[], T]) -> T:
        """Do `work` once: in a resumed run, a step that had finished answers from the journal."""
        if (saved := self.store.step(self.id, self.qualified(name))) is not None:
            return decode(kind, saved)
        result = work()
        self.store.save_step(self.id, self.qualified(name), encode(result))
        return result

    def log(self, text: str) -> None:
        """One line for `tfx logs`; the latest is also the run's progress line."""
        with self.record.log_path.open("a", encoding="utf-8") as log:
            log.write(f"{time.strftime('%H:%M:%S')} {one_line(self._signed(text), 400)}\n")

    def notice(self, text: str) -> None:
        with self.editing() as record:
            if self._signed(text) not in record.notices:
                self.update(notices=[*record.notices, self._signed(text)])
                self.log(text)

    def withdraw_notice(self, text: str) -> None:
        with self.editing() as record:
            if self._signed(text) in record.notices:
                self.update(notices=[notice for notice in record.notices if notice != self._signed(text)])

    def is_cancelled(self) -> bool:
        return any(cancel_request(self.record, who).exists() for who in {None, self.worker})

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise Cancelled

    def sleep_until(self, moment: float) -> None:
        while (left := moment - time.time()) > 0:
            self.stop_if_cancelled()
            time.sleep(min(left, 0.1))

    def note_attempt(self, number: int, limit: int) -> None:
        """`limit` is 0 for none."""
        attempt = (f"attempt {number}/{limit}" if limit else f"attempt {number}") if number > 1 else None
        if self.worker is None:
            self._shared.attempt = attempt
        if attempt:
            self.log(attempt)

    def publish(self) -> None:
        """Leave hooks and the HUD what they show of this run."""
        with self.editing() as record:
            working = [job for job in self.store.jobs(self.id) if job.outcome is None]
            watchlist.put(
                self.id,
                title=record.title,
                status="running" if record.is_live else record.status,
                session=record.host_session,
                started=record.started,
                lanes=[job.lane for job in working],
                machines=[job.machine for job in working if job.machine],
                proof=record.proof.level if record.proof else None,
                question=record.error.message if record.error else None,
                attempt=self._shared.attempt,
                check_failed=bool(record.check and not record.check.passed),
                facts=[] if record.is_live else _facts(record),
            )

    def finish(self, status: Status, error: Problem | None = None) -> None:
        self._note_authors()
        workers = [
            dataclasses.replace(worker, status="stopped") if worker.status in ("pending", "running") else worker
            for worker in self.record.workers
        ]
        self.update(status=status, error=error, ended=time.time(), workers=workers)
        self.publish()
        self.log(f"{status}: {error.message}" if error else status)

    def _note_authors(self) -> None:
        if not self.record.changed:
            return

        try:
            _record_authors(self.store, self.record)
        except (OSError, TfxError) as error:
            self.notice(f"could not record who wrote these changes: {error}")

    def _signed(self, text: str) -> str:
        return f"[{self.worker}] {text}" if self.worker else text


def _facts(record: RunRecord) -> list[str]:
    proof = record.proof or Proof()
    lists = {
        "tests fixed": proof.fixed,
        "tests broken": proof.broken,
        "tests still failing": proof.still_failing,
        "tests no longer run": proof.no_longer_run,
        "changed": record.changed,
        "notes": record.notices,
    }
    facts = [f"{label}: {some_of(names)}" for label, names in lists.items() if names]
    if record.check:
        facts.insert(0, f"check {'passed' if record.check.passed else 'failed'}: {record.check.command}")
    if record.error and record.status != "needs_input":
        facts.append(f"error: {record.error.message}")
    return [one_line(fact, 400) for fact in facts]


def save_report(run: Run, markdown: str, fields: Mapping[str, object]) -> None:
    path = run.record.folder / "answer.md"
    path.write_text(markdown, encoding="utf-8", errors="replace")
    (run.record.folder / _REPORT_FIELDS).write_text(encode(fields), encoding="utf-8")
    run.update(answer_path=str(path))


def report_fields(record: RunRecord) -> dict[str, Any]:
    return files.read_json(str(record.folder / _REPORT_FIELDS))


@dataclasses.dataclass(frozen=True)
class _Watch:
    """The moment from which changes count as the run's."""

    began: float
    reflog_bytes: int


def note_pause(store: Store, record: RunRecord) -> None:
    """Call it before a run is resumed. What was installed or written since it ended is the user's doing."""
    store.save_step(record.id, f"pause-{record.resumes}", encode([record.ended or time.time(), time.time()]))


def pauses_of(store: Store, record: RunRecord) -> list[list[float]]:
    """The start and end of each."""
    saved = (store.step(record.id, f"pause-{life}") for life in range(record.resumes))
    return [decode(list[float], pause) for pause in saved if pause]


def writer_at(store: Store, root: Path, moment: float) -> str | None:
    """The id of the run whose workers and checks could write in this tree at that moment, if any."""
    for record in store.open_at(root, moment):
        may_write = record.before and record.flow != "undo"
        if may_write and not any(start < moment < end for start, end in pauses_of(store, record)):
            return record.id
    return None


def begin_watch(run: Run) -> None:
    reflog = _reflog(run.root)
    run.store.save_step(run.id, _WATCH, encode(_Watch(time.time(), reflog.stat().st_size if reflog else 0)))


def snapshot_before(run: Run, *, since: str | None = None) -> str:
    snapshot = Snapshots(run.root).take(f"{run.id}/before", since=since, whole=True)
    run.update(before=snapshot.id)
    if since is None and (uncovered := snapshot.skipped + snapshot.crowded):
        run.notice(f"too big or unreadable, so `tfx undo` does not cover: {some_of(uncovered)}")
    return snapshot.id


def snapshot_after(run: Run) -> None:
    if not (before := run.record.before):
        return
    snapshots = Snapshots(run.root)
    snapshot = snapshots.take(f"{run.id}/after", since=before, whole=True)
    changed, lost = snapshots.all_changed(before, snapshot.id)
    if changed and (saved := run.store.step(run.id, _WATCH)):
        before = _without_work_of_others(run, decode(_Watch, saved), before, snapshot.id, changed)
        if before != run.record.before:
            changed, lost = snapshots.all_changed(before, snapshot.id)
    run.update(before=before, after=snapshot.id, changed=changed)
    if lost and run.record.flow != "undo":
        run.notice(f"changed, but too big to have a copy, so `tfx undo` cannot restore: {some_of(lost)}")
    if snapshot.crowded:
        run.notice(f"too many files, so `tfx undo` does not cover: {some_of(snapshot.crowded)}")


def shared_files(store: Store, run_id: str) -> list[str]:
    """The files in which a run's changes cannot be told from those of others."""
    return decode(list[str], store.step(run_id, _SHARED) or "[]")


def without_work_of_others(run: Run, before: str, after: str) -> str:
    """`before`, changed so that only the run's own work lies between it and `after`."""
    watch = decode(_Watch, str(run.store.step(run.id, _WATCH)))
    return _without_work_of_others(run, watch, before, after, Snapshots(run.root).all_changed(before, after)[0])


def _without_work_of_others(run: Run, watch: _Watch, before: str, after: str, changed: list[str]) -> str:
    """`before`, with what HEAD's moves and other sessions have brought since. The first one stays in the store."""
    snapshots, shared = Snapshots(run.root), set[str]()
    if (reflog := _reflog(run.root)) and (moves := reflog.read_bytes()[watch.reflog_bytes :]):
        with contextlib.suppress(GitFailed):
            before, shared = snapshots.follow_head(f"{run.id}/head-{after[:8]}", before, after, moves)
    # In live mode, the sessions are the run's workers.
    names, root = changed if run.record.flow != "live" else [], run.root.resolve()
    edits = {name: made for name in names if (made := authorship.session_edits(str(root / name), watch.began, run.id))}
    if edits:
        theirs = []
        firsts, lasts = (snapshots.fingerprints(snapshot, edits) for snapshot in (before, after))
        for (name, made), first, last in zip(edits.items(), firsts, lasts, strict=True):
            if [old for old, _ in made] + [last] == [first] + [new for _, new in made]:
                theirs.append(name)
            elif first is None or first != last:
                shared.add(name)
        before = snapshots.adopt(f"{run.id}/sessions-{after[:8]}", before, after, theirs)
    if shared:
        run.store.save_step(run.id, _SHARED, encode(sorted({*shared, *shared_files(run.store, run.id)})))
        run.notice(f"git or another session wrote these too, so `tfx undo` leaves them: {some_of(sorted(shared))}")
    return before


def _reflog(root: Path) -> Path | None:
    reflog = git_dir_of(root) / "logs/HEAD"
    return reflog if os.path.isfile(reflog) else None


def _record_authors(store: Store, record: RunRecord) -> None:
    """Record the vendors of a run's writing jobs as the authors of what it changed. An undo has none."""
    jobs = store.jobs(record.id) + (store.jobs(record.merges) if record.merges else [])
    vendors = {job.vendor for job in jobs if job.access != "read" and job.worker not in record.losers}
    if not (vendors and record.before and record.after):
        return
    root = Path(record.root).resolve()
    snapshots = Snapshots(root)
    sizes = map(max, snapshots.sizes(record.before, record.changed), snapshots.sizes(record.after, record.changed))
    smallest = sorted(zip(sizes, record.changed, strict=True))[:_MAX_AUTHORED_FILES]
    totals = itertools.accumulate(size for size, _ in smallest)
    names = [name for (_, name), total in zip(smallest, totals, strict=True) if total <= _MAX_AUTHORED_BYTES]
    old, new = (snapshots.contents(snapshot, names) for snapshot in (record.before, record.after))
    for name, before, after in zip(names, old, new, strict=True):
        authorship.note_edit(str(root / name), before, after, vendors, began=record.started)
