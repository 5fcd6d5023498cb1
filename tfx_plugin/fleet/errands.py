"""A job or a check that is out with the fleet. It is on disk before it is sent, so a resumed run collects it."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.fleet.depot import ORDER, Depot
from tfx_plugin.fleet.messages import Parcel, Ticket
from tfx_plugin.git import commits
from tfx_plugin.git.landing import BaseRef
from tfx_plugin.runs.records import RunRecord, encode, from_json
from tfx_plugin.runs.run import Run
from tfx_plugin.state import files


@dataclass(frozen=True)
class Errand:
    path: str
    root: str
    top: str
    """The working tree that it is about: the user's, or a worktree."""
    remote: str
    ticket: Ticket
    order: str
    job: str | None
    was_sent: bool = False
    reply: str | None = None
    """Once the accepted attempt has been fetched."""

    @property
    def depot(self) -> Depot:
        return Depot(Path(self.root), self.remote, self.ticket.key)

    @property
    def base_ref(self) -> BaseRef:
        return BaseRef(Path(self.top), self.ticket.key)

    def changed_since(self) -> list[str]:
        """The files that differ here from what the fleet has, or has answered with."""
        return commits.differing(Path(self.top), self.depot.code(self.reply or self.order), self.base_ref.catch_up())

    def saved(self) -> "Errand":
        files.write_record(self.path, 1, dataclasses.asdict(self))
        return self

    def marked_sent(self) -> "Errand":
        return dataclasses.replace(self, was_sent=True).saved()

    def brought_home(self, attempt: str) -> "Errand":
        return dataclasses.replace(self, reply=self.depot.fetch(attempt)).saved()

    def close(self) -> None:
        files.discard(self.path)
        self.depot.clear_here()
        BaseRef(Path(self.root), self.ticket.key).forget()  # Its worktree may be gone.


def new_key(run: Run) -> str:
    """Run ids are unique on one machine only."""
    return f"{run.id}-{os.urandom(5).hex()}"


def write(run: Run, step: str, top: Path, ticket: Ticket, parcel: Parcel, job: str | None) -> Errand:
    assert run.request.fleet
    depot = Depot(run.root, run.request.fleet.remote, ticket.key)
    order = depot.pack(BaseRef(top, ticket.key).catch_up(), {"parcel": encode(parcel).encode()})
    depot.keep(ORDER, order)
    return Errand(str(_path(run.record, step)), str(run.root), str(top), depot.remote, ticket, order, job).saved()


def find(record: RunRecord, step: str) -> Errand | None:
    return _read(_path(record, step))


def outstanding(record: RunRecord) -> list[Errand]:
    return [errand for path in record.errands if (errand := _read(path))]


def _read(path: Path) -> Errand | None:
    return from_json(Errand, fields) if (fields := files.read_json(str(path))) else None


def _path(record: RunRecord, step: str) -> Path:
    return record.folder / f"errand-{step}.json"
