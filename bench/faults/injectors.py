"""The faults. Each is injected when its block is entered, and lasts until the run has ended."""

import contextlib
import functools
import os
import signal
from collections.abc import Callable, Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from typing import Any
from unittest import mock

import psutil

from bench.faults import model
from bench.faults.environment import DISK_BYTES, Environment
from bench.faults.invariants import NO_FILE_LOST, STORE_INTACT, Violation
from bench.faults.scenarios import Trait
from rig import wires
from rig.replies import Refuse
from tfx_plugin.state.programs import wait_until

EDITED, BROKEN_CODE = "tree edited", "code broken"
_PAGE = 4096
_EXIT_SECONDS = 10
_LOCKS = ("index", "HEAD", "config", "packed-refs", "refs/heads/main")
_CONCURRENT_RUNS = 30


@dataclass(frozen=True)
class Fault:
    inject: Callable[[Environment, Random], Iterator[None]]
    needs: Set[Trait] = frozenset()
    at: str | None = None
    """The one kind of injection point at which it makes sense."""


def _kill_supervisor(env: Environment, _: Random) -> Iterator[None]:
    """Or the command itself, if that has no supervisor at this moment."""
    assert env.command
    has_store = (env.home.state / "runs.db").exists()
    pids = env.query("SELECT record ->> 'pid' FROM runs WHERE status = 'running'") if has_store else []
    with contextlib.suppress(ProcessLookupError):
        os.kill(next((pid for (pid,) in pids if pid), env.command.pid), signal.SIGKILL)
    yield


def _kill_everything(env: Environment, _: Random) -> Iterator[None]:
    """As a power cut does, but for what has not reached the disk."""
    for process in env.home.processes():
        with contextlib.suppress(psutil.Error):
            process.suspend()
    env.kill_everything()
    yield


def _interrupt(env: Environment, _: Random) -> Iterator[None]:
    assert env.command
    env.command.send_signal(signal.SIGINT)
    yield


def _kill_worker(env: Environment, rng: Random) -> Iterator[None]:
    """The real Codex is a launcher and the program that it starts; the one may die without the other."""
    homes = [machine.home for machine in env.fleet.machines.values()] if env.fleet else [env.home]
    processes = [process for home in homes for process in home.processes()]
    rng.shuffle(processes)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if "codex" in map(os.path.basename, process.cmdline()[:3]):
                process.kill()
                break
    yield


def _restart_machine(env: Environment, _: Random) -> Iterator[None]:
    for machine in env.fleet.machines.values():
        machine.signal_all(signal.SIGKILL)
        machine.process.wait()
        machine.start()
        machine.wait_until_ready()
    yield


def _restart_server(env: Environment, _: Random) -> Iterator[None]:
    for process in (processes := env.fleet.home.processes()):
        process.kill()
    wait_until(lambda: set(processes).isdisjoint(env.fleet.home.processes()), _EXIT_SECONDS, interval=0.05)
    env.fleet.up()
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


def _break_code(env: Environment, _: Random) -> Iterator[None]:
    """The user is halfway through an edit of their own, which fails a test. Afterwards they take it back."""
    sound = env.files["prices.py"]
    env.write("prices.py", "TEA = 3\n")
    yield
    env.write("prices.py", sound)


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
    "worker killed": Fault(_kill_worker, {"worker"}, "model"),
    "state disk full": Fault(functools.partial(_fill, "state")),
    "stream cut": Fault(_cut_stream, {"worker"}, "model"),
    "everything killed": Fault(_kill_everything),
    "401": Fault(functools.partial(_refuse, 401, {"message": "Bad key"}), {"worker"}, "model"),
    "repository disk full": Fault(functools.partial(_fill, "repository")),
    "429": Fault(functools.partial(_refuse, 429, {"type": "usage_limit_reached"}), {"worker", "impatient"}, "model"),
    "git locks held": Fault(_hold_git_locks),
    "500": Fault(functools.partial(_refuse, 500, {"message": "Oops"}), {"worker"}, "model"),
    EDITED: Fault(_edit_tree),
    BROKEN_CODE: Fault(_break_code, {"check"}, "check"),
    "Ctrl-C": Fault(_interrupt),
    "machine restarted": Fault(_restart_machine, {"fleet"}, "model"),
    "server restarted": Fault(_restart_server, {"fleet"}, "model"),
    "30 runs at once": Fault(_start_many_runs, {"crowd"}),
}
