"""An errand's way out of a working tree, and its answer's way back in."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from tfx_plugin.fleet import errands
from tfx_plugin.fleet.courier import Courier
from tfx_plugin.fleet.errands import Errand
from tfx_plugin.fleet.messages import Parcel, Reply, Ticket
from tfx_plugin.fleet.private import PrivateFiles
from tfx_plugin.git.command import find_root
from tfx_plugin.runs.records import decode
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


class Post:
    def __init__(self, courier: Courier, private: PrivateFiles) -> None:
        self._courier, self._private = courier, private

    def write(self, run: Run, step: str, cwd: Path, ticket: Ticket, parcel: Parcel, job: str | None) -> Errand:
        assert run.request.fleet
        self._private.require_hidden()
        top = find_root(cwd)
        parcel = dataclasses.replace(
            parcel,
            folder=cwd.resolve().relative_to(top).as_posix(),
            setup=None if ticket.access == "read" else run.request.fleet.setup,
            index=run.env.get("TFX_WORKER_INDEX"),
        )
        return errands.write(run, step, top, ticket, parcel, job)

    def collect(
        self, run: Run, errand: Errand, output: Path, on_move: Callable[[str], None]
    ) -> tuple[Errand, Reply | None]:
        """Wait for the answer, and bring its changes into the working tree. Doing so twice changes nothing."""
        errand = self._courier.follow(run, errand, on_move)
        if errand.reply is None:
            return errand, None
        depot = errand.depot
        reply = decode(Reply, depot.read(errand.reply, "reply").decode())
        (_setup_log(run, errand) if reply.problem else output).write_bytes(depot.read(errand.reply, "output"))
        for line in depot.read(errand.reply, "log").decode(errors="replace").splitlines():
            run.log(f"on {reply.machine}: {line.partition(' ')[2]}")
        for notice in reply.notices:
            run.notice(f"on {reply.machine}: {notice}")
        work, base = depot.code(errand.reply), depot.code(errand.order)
        if errand.ticket.access != "read" and work != base and (conflicts := errand.base_ref.land(work).conflicts):
            fix = f"move yours aside, then `tfx resume {run.id}`; `git diff {base[:12]} {work[:12]}` shows the work"
            raise NotDone("conflict", f"the work of {reply.machine} conflicts with your {some_of(conflicts)}", fix=fix)
        return errand, reply

    def close(self, run: Run, errand: Errand, reply: Reply | None) -> None:
        """Raises if the run has been cancelled, or the machine could not begin."""
        errand.close()
        run.stop_if_cancelled()
        if reply and reply.problem:
            log = _setup_log(run, errand)
            read = f"the setup's output is in {log}; " if log.stat().st_size else ""
            fix = f"{read}{reply.problem.fix}, then `tfx resume {run.id}`"
            raise TfxError(f"on {reply.machine}, {reply.problem.message}", fix=fix)


def _setup_log(run: Run, errand: Errand) -> Path:
    return run.record.folder / f"setup-{errand.ticket.key}.log"
