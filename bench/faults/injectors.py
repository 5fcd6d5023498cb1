"""The faults. Each is injected when its block is entered, and lasts until the run has ended."""

import contextlib
import functools
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from typing import Any
from unittest import mock

import psutil

from bench.faults import model
from bench.faults.environment import DISK_BYTES, Environment
from bench.faults.invariants import NO_FILE_LOST, STORE_INTACT, Violation
from rig import wires
from rig.replies import Refuse

_PAGE = 4096
_LOCKS = ("index", "HEAD", "config", "packed-refs", "refs/heads/main")
_CONCURRENT_RUNS = 30


@dataclass(frozen=True)
class Fault:
    inject: Callable[[Environment, Random], Iterator[None]]
    needs_a_worker: bool = False


def _kill_supervisor(env: Environment, _: Random) -> Iterator[None]:
    [(pid,)] = env.query("SELECT record ->> 'pid' FROM runs WHERE status = 'running'")
    os.kill(pid, signal.SIGKILL)
    yield


def _kill_worker(env: Environment, rng: Random) -> Iterator[None]:
    """The real Codex is a launcher and the program that it starts; the one may die without the other."""
    workers = env.home.processes()
    rng.shuffle(workers)
    for process in workers:
        with contextlib.suppress(psutil.Error):
            if "exec" in process.cmdline():
                process.kill()
                break
    yield


def _fill(place: str, env: Environment, rng: Random) -> Iterator[None]:
    """A few pages may stay free, so that it is not always the next write that fails."""
    filler = {"state": env.home.state, "repository": env.home.repo / ".git"}[place] / "filler"
    with filler.open("wb", buffering=0) as file:
        # A write takes what fits.
        file.truncate(file.write(bytes(DISK_BYTES)) - rng.choice([0, 0, 1, 3]) * _PAGE)
    yield
    filler.unlink()


def _cut_stream(env: Environment, rng: Random) -> Iterator[None]:
    shares = [rng.random()]

    def stream(reply: object, body: object) -> str:
        whole = str(wires.Codex.stream(reply, body))
        return whole[: int(len(whole) * shares.pop())] if shares else whole

    with mock.patch.object(env.models.codex, "wire", mock.Mock(wraps=wires.Codex, path=wires.Codex.path)) as wire:
        wire.stream = stream
        yield


def _refuse(status: int, error: dict[str, str], env: Environment, rng: Random) -> Iterator[None]:
    """One request, or the next few, whichever lanes they come from."""
    refusals = iter([Refuse(status, {"error": error})] * rng.choice([1, 1, 2, 4]))
    with mock.patch.object(env, "answer", lambda request: next(refusals, None) or model.reply(request)):
        yield


def _hold_git_locks(env: Environment, _: Random) -> Iterator[None]:
    locks = [env.home.write(env.home.repo / f".git/{name}.lock", "") for name in _LOCKS]
    yield
    if gone := [lock.name for lock in locks if not lock.exists()]:
        raise Violation(NO_FILE_LOST, f"another program's lock was removed: {gone}")
    for lock in locks:
        lock.unlink()


def _edit_tree(env: Environment, _: Random) -> Iterator[None]:
    env.write("notes.txt", f"{env.files['notes.txt']}and a later thought\n")
    env.write("new folder/새 파일.txt", "written meanwhile\n")
    yield


def _start_many_runs(env: Environment, _: Random) -> Iterator[None]:
    """Readers, and writers that queue for the same tree."""
    requests = [("auto", "fix it") if number % 3 else ("auto", "explain it") for number in range(1, _CONCURRENT_RUNS)]
    with ThreadPoolExecutor(len(requests)) as pool:
        receipts: Iterator[dict[str, Any]] = pool.map(lambda request: env.tfx(*request), requests)
        yield
    if failed := [receipt for receipt in receipts if receipt.get("status") != "done"]:
        raise Violation(STORE_INTACT, f"{len(failed)} of the concurrent runs failed: {failed[0].get('error')}")


FAULTS = {
    "supervisor killed": Fault(_kill_supervisor),
    "worker killed": Fault(_kill_worker, needs_a_worker=True),
    "state disk full": Fault(functools.partial(_fill, "state")),
    "repository disk full": Fault(functools.partial(_fill, "repository")),
    "stream cut": Fault(_cut_stream, needs_a_worker=True),
    "401": Fault(functools.partial(_refuse, 401, {"message": "Bad key"}), needs_a_worker=True),
    "429": Fault(functools.partial(_refuse, 429, {"type": "usage_limit_reached"}), needs_a_worker=True),
    "500": Fault(functools.partial(_refuse, 500, {"message": "Oops"}), needs_a_worker=True),
    "git locks held": Fault(_hold_git_locks),
    "tree edited": Fault(_edit_tree),
    "30 runs at once": Fault(_start_many_runs),
}
