"""Running one child, a worker or a check, to its end."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.settings import Limits
from tfx_plugin.lanes import Failure
from tfx_plugin.runs.environment import marked
from tfx_plugin.state import programs, system

_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Child:
    owner: str
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdout: Path
    stderr: Path
    stdin: Path = Path(os.devnull)


@dataclass(frozen=True)
class Ending:
    exit_code: int
    seconds: float
    interruption: Failure | None
    """Why we stopped it, if we did."""


def run_child(child: Child, limits: Limits, *, keep_going: Callable[[], bool]) -> Ending:
    """`keep_going` is asked many times a second. However the child ends, none of its processes is left."""
    started = time.monotonic()
    with (
        child.stdin.open("rb") as stdin,
        child.stdout.open("ab") as stdout,
        child.stderr.open("ab") as stderr,
    ):
        env = marked(child.env, child.owner)
        process = subprocess.Popen(
            programs.direct(child.argv),
            cwd=child.cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            **system.apart(),
        )
        # Imported here so that psutil loads while the child starts.
        from tfx_plugin.runs import strays

        try:
            interruption = _watch(process, (stdout.fileno(), stderr.fileno()), limits, keep_going)
        finally:
            strays.end_owned(child.owner, leader=process.pid)
    return Ending(process.wait(), round(time.monotonic() - started, 2), interruption)


def overdue(limits: Limits, *, age: float, silence: float, has_printed: bool) -> Failure | None:
    def raise_it(key: str) -> str:
        return f"look at `tfx logs`; if it needs longer, raise {key} under [limits] in your config.toml"

    if 0 < limits.ceiling_seconds < age:
        return Failure("timeout", f"reached the ceiling of {limits.ceiling_seconds:g} s", raise_it("ceiling_seconds"))
    if not has_printed and 0 < limits.start_seconds < age:
        message = f"printed nothing in its first {limits.start_seconds:g} s; it may be waiting for a terminal"
        return Failure("stalled", message, "run it once by hand, to see what it is waiting for")
    if 0 < limits.stall_seconds < silence:
        return Failure("stalled", f"was silent for {limits.stall_seconds:g} s", raise_it("stall_seconds"))
    return None


def _watch(
    process: subprocess.Popen[bytes], outputs: Sequence[int], limits: Limits, keep_going: Callable[[], bool]
) -> Failure | None:
    started = last_growth = time.monotonic()
    printed = 0
    while True:
        try:
            process.wait(_POLL_SECONDS)
            return None
        except subprocess.TimeoutExpired:
            pass
        if not keep_going():
            return Failure("cancelled", "was cancelled", "`tfx diff` shows what it had changed")
        now, size = time.monotonic(), sum(os.fstat(output).st_size for output in outputs)
        if size != printed:
            printed, last_growth = size, now
        if failure := overdue(limits, age=now - started, silence=now - last_growth, has_printed=printed > 0):
            return failure
