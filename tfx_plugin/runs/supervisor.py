"""Starting a run: recorded first, then carried out by a process that no terminal or shell owns."""

import contextlib
import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.config import settings
from tfx_plugin.runs import job, lookup, process
from tfx_plugin.runs.records import Problem, Request, RunRecord
from tfx_plugin.runs.run import Cancelled, NotDone, Run, cancel_request, parent_jobs
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files, locks, paths, watchlist
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.literals import Status
from tfx_plugin.state.text import one_line

Work = Callable[[Run], None]
"""Carries out a run. If it returns, the run is done. It is pickled where there is no fork."""

_ID_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
_GC_INTERVAL_SECONDS = 86400

_held: dict[str, BinaryIO] = {}
"""The lock of each run that this process is inside `new_run` or `resumed_run` for."""


@contextlib.contextmanager
def new_run(request: Request, root: Path, notices: Sequence[str] = ()) -> Iterator[RunRecord]:
    """A new run. Its lock is taken before it is stored, so it never shows as running without an owner."""
    with Store() as store:
        record = RunRecord(
            id=_claim_id(),
            root=str(root),
            flow=request.flow,
            title=one_line(request.task, 80),
            access=request.access,
            started=time.time(),
            host_session=os.environ.get("CLAUDE_CODE_SESSION_ID"),
            notices=list(notices),
        )
        lock = locks.hold(watchlist.supervisor_lock(record.id))
        record.log_path.touch()
        store.add(record, request)
        Run(store, record).publish()
    with _holding(record, lock):
        yield record


@contextlib.contextmanager
def resumed_run(ended: RunRecord) -> Iterator[RunRecord]:
    """A run that had ended, running again. Like `new_run`, but its journal is kept."""
    with Store() as store, lookup.record_lock(ended):
        run = Run(store, store.get(ended.id))
        lookup.require_ended(run.record)
        lock = locks.hold(watchlist.supervisor_lock(run.id))
        for pattern in (f"{cancel_request(run.record).name}*", "mentioned-*", "inbox-*/closed"):
            for mark in run.record.folder.glob(pattern):
                mark.unlink()
        session = os.environ.get("CLAUDE_CODE_SESSION_ID")
        run.update(status="running", error=None, ended=None, resumes=run.record.resumes + 1, host_session=session)
        store.save_step(run.id, lookup.UNDONE_BY, "")
        run.log("resumed")
        run.publish()
    with _holding(run.record, lock):
        yield run.record


@contextlib.contextmanager
def _holding(record: RunRecord, lock: BinaryIO) -> Iterator[None]:
    with _held.setdefault(record.id, lock):
        try:
            yield
        finally:
            del _held[record.id]


def detach(record: RunRecord, work: Work) -> None:
    """Call this inside `new_run` or `resumed_run`, with no store open and no other thread: it may fork."""
    if process.can_fork():
        _fork(lambda announce: _supervise(record, work, announce), record.log_path)
    else:
        _spawn(record, work)


def _spawn(record: RunRecord, work: Work) -> None:
    import pickle

    with record.log_path.open("ab") as log:
        # Through a pipe, because the settings may hold keys.
        process.start_detached(
            __name__, lock=_held[record.id], log=log, stdin=pickle.dumps((os.getcwd(), record, work))
        )


def _spawned_main() -> None:
    """The spawned supervisor's start."""
    import pickle

    cwd, record, work = pickle.load(sys.stdin.buffer)
    os.chdir(cwd)
    _supervise(record, work, announce=lambda: None)


def _supervise(record: RunRecord, work: Work, announce: Callable[[], None]) -> None:
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: cancel_request(record).touch())
    with Store() as store:
        run = Run(store, record)
        run.update(pid=os.getpid())
        announce()
        process.adopt_orphans()
        _run_to_end(run, work)
    with contextlib.suppress(OSError):
        _start_gc_if_due()


def _start_gc_if_due() -> None:
    """In a process of its own, because whoever waits for this run waits for this process to end."""
    log = os.path.join(paths.state_dir(), "gc.log")
    if not (last := files.modified(log)):
        Path(log).touch()
    elif abs(time.time() - last) > _GC_INTERVAL_SECONDS and (lock := locks.try_hold(f"{log}.lock")):
        with lock, open(log, "wb") as out:
            os.utime(log)
            process.start_detached("tfx_plugin.runs.gc", lock=lock, log=out)


def _run_to_end(run: Run, work: Work) -> None:
    status: Status = "failed"
    try:
        work(run)
        status, error = "done", None
    except NotDone as ending:
        status, error = ending.status, problem_of(ending, run)
    except Cancelled:
        status, error = "cancelled", None
    except Exception as failure:
        error = problem_of(failure, run)
    if process.may_have_descendants():
        from tfx_plugin.runs import orphans

        orphans.stop_descendants()
    job.close_unfinished_jobs(run)
    run.finish(status, error)
    try:
        _notify(run)
    except (TfxError, OSError) as failure:
        run.log(f"could not run notify: {failure}")


def problem_of(failure: Exception, run: Run) -> Problem:
    """Call it while the failure is being handled, so that a bug's traceback gets into the run's log."""
    if isinstance(failure, TfxError):
        return Problem(failure.message, failure.fix)
    if isinstance(failure, OSError):
        return Problem(str(failure), "fix the error above and run the command again")
    _log_traceback()
    return Problem(f"a bug in triflux: {failure!r}", f"please report it, with {run.record.log_path}")


def _notify(run: Run) -> None:
    """A run that was cancelled, or that a worker started, has nobody waiting to hear of it."""
    record = run.record
    if record.status == "cancelled" or parent_jobs() or not (wanted := settings.load_notify()):
        return
    if record.status == "needs_input" or time.time() - record.started >= wanted.after_seconds:
        from tfx_plugin.runs import notify

        notify.start(run)


def _claim_id() -> str:
    paths.private_state_dir("runs")
    while True:
        run_id = "".join(_ID_ALPHABET[byte % len(_ID_ALPHABET)] for byte in os.urandom(6))
        with contextlib.suppress(FileExistsError):
            os.mkdir(paths.run_dir(run_id))
            return run_id


def _fork(main: Callable[[Callable[[], None]], None], log_path: Path) -> None:
    """Returns once `main`, in the new process, has called its argument."""
    if sys.platform == "win32":  # For mypy.
        raise NotImplementedError
    gc.freeze()  # Or the first collection would copy every page that the two processes share.
    ready, announce = os.pipe()
    if child := os.fork():
        os.close(announce)
        os.waitpid(child, 0)
        os.read(ready, 1)
        os.close(ready)
        return
    try:
        os.setsid()
        # The second fork makes it nobody's child, out of reach of whoever kills the caller's process tree.
        if os.fork() == 0:
            _leave_caller(log_path)
            main(lambda: os.close(announce))
    except BaseException:
        _log_traceback()
    finally:
        os._exit(0)


def _log_traceback() -> None:
    import traceback

    traceback.print_exc()


def _leave_caller(log_path: Path) -> None:
    """Let go of the caller's streams, or whoever reads them would wait for the run's end."""
    with open(os.devnull, "rb") as nothing, log_path.open("ab") as log:
        for source, stream in ((nothing, 0), (log, 1), (log, 2)):
            os.dup2(source.fileno(), stream)
    for descriptor in map(int, os.listdir("/dev/fd")):
        # What Python opens is not inheritable, so the inheritable ones came from the caller.
        with contextlib.suppress(OSError):
            if descriptor > 2 and os.get_inheritable(descriptor):
                os.close(descriptor)


if __name__ == "__main__":
    _spawned_main()
