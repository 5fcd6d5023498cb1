"""Finding a running team, and messaging or stopping one of its workers."""

from pathlib import Path

from tfx_plugin.config.files import require_sendable
from tfx_plugin.git.command import find_root
from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import RunRecord, Worker
from tfx_plugin.runs.run import cancel_request
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.programs import wait_until
from tfx_plugin.steps import workers
from tfx_plugin.teams.status import current_statuses

_RECENT_RUNS = 200
_STOP_SECONDS = 12


def teams(cwd: Path) -> list[RunRecord]:
    """The teams and races among this repository's recent runs, newest first."""
    with Store() as store:
        recent = store.latest(find_root(cwd), _RECENT_RUNS)
        return lookup.glance(store, [record for record in recent if _is_team(store, record)])


def find_team(name: str | None, cwd: Path) -> RunRecord:
    """Without a name, take the latest running team, or the latest team if none is running."""
    if not name:
        if found := teams(cwd):
            return max(found, key=lambda record: record.is_live)
        raise Misuse("there is no team here yet", fix='start one with `tfx multi "TASK"`')
    with Store() as store:
        record = lookup.find(store, name, find_root(cwd))
        if not _is_team(store, record):
            raise Misuse(f"run {record.id} has no team", fix=f"see `tfx status {record.id}`")
        return record


def _is_team(store: Store, record: RunRecord) -> bool:
    """Other flows have worktrees too, and deep mode has them only with --parallel."""
    return record.flow in ("team", "race", "deep") and store.request(record.id).worktrees is not None


def names_run(word: str) -> bool:
    """Whether `word` is a run id. A short number means a worker, even if a run id starts with it."""
    with Store() as store:
        return word.isalnum() and not (word.isdigit() and len(word) < 4) and bool(store.with_prefix(word.lower()))


def send(record: RunRecord, name: str, text: str) -> str:
    """Returns the worker's full name."""
    require_sendable(text)
    worker = _require_worker(record, name)
    if worker.status not in ("pending", "running"):
        raise TfxError(f"{worker.name} has ended", fix=f"continue with `tfx reply` or `tfx resume {record.id}`")
    workers.send_message(record, worker.name, text)
    return worker.name


def stop(record: RunRecord, name: str) -> None:
    """Stop one worker and keep its work. A worker that waits for another one stops when it would have started."""
    worker = _require_worker(record, name)
    if worker.status in ("pending", "running"):
        cancel_request(record, worker.name).touch()

    def has_stopped() -> bool:
        return not any(each.name == worker.name and each.status == "running" for each in current_statuses(record.id))

    if not wait_until(has_stopped, _STOP_SECONDS, interval=0.05):
        raise TfxError(f"{worker.name} has not stopped yet", fix=f"check again with `tfx multi status {record.id}`")


def _require_worker(record: RunRecord, name: str) -> Worker:
    for place, worker in enumerate(record.workers, start=1):
        if name.lower() in (worker.name.lower(), str(place)):
            return worker
    names = ", ".join(worker.name for worker in record.workers)
    fix = f"name one of {names}" if names else "wait until its task has been split"
    raise Misuse(f"run {record.id} has no worker '{name}'", fix=fix)
