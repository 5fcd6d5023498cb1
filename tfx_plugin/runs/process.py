"""Starting processes: a worker or a check, which is run to its end, or a background process that outlives us."""

import dataclasses
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.config.files import utf8_size
from tfx_plugin.config.settings import Limits
from tfx_plugin.git.command import REPOSITORY_VARIABLES
from tfx_plugin.lanes import Failure
from tfx_plugin.runs.records import Check, CheckResult
from tfx_plugin.runs.run import PARENT_JOBS, Run, parent_jobs
from tfx_plugin.state import programs, system
from tfx_plugin.state.errors import Misuse, TfxError

HUB_TOKEN = "TFX_HUB_TOKEN"

_CALLERS_OWN = {
    *REPOSITORY_VARIABLES, HUB_TOKEN, "TFX_NO_FORK",
    "CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_ENV_FILE",
    "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR",
}  # fmt: skip

_POLL_SECONDS = 0.02

COMMAND_NOT_FOUND = 127
_STOPPED = 124

MAX_NESTING = 2

_RELAY = "import subprocess, sys; subprocess.Popen(sys.argv[1:], close_fds=False)"


def inherited_env() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _CALLERS_OWN}


def with_owner(env: Mapping[str, str], owner: str) -> dict[str, str]:
    return {**env, PARENT_JOBS: " ".join([*parent_jobs(), owner])}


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
class ChildResult:
    exit_code: int
    seconds: float
    interruption: Failure | None
    """Why we stopped it, if we did."""


def run_child(child: Child, limits: Limits, *, keep_going: Callable[[], bool]) -> ChildResult:
    """`keep_going` is asked many times a second. However the child ends, none of its processes is left."""
    started = time.monotonic()
    with (
        child.stdin.open("rb") as stdin,
        child.stdout.open("ab") as stdout,
        child.stderr.open("ab") as stderr,
    ):
        env = with_owner(child.env, child.owner)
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
        from tfx_plugin.runs import orphans

        try:
            interruption = _watch(process, (stdout.fileno(), stderr.fileno()), limits, keep_going)
        finally:
            orphans.stop_owned(child.owner, leader=process.pid)
    return ChildResult(process.wait(), round(time.monotonic() - started, 2), interruption)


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


def run_check(run: Run, step: str, check: Check, limits: Limits) -> CheckResult:
    run.stop_if_cancelled()
    run.log(f"running {check.command}")
    name = run.qualified(step)
    log = run.record.folder / f"{name}.log"
    log.unlink(missing_ok=True)
    # pipefail, or `pytest | tail` would pass whatever the tests do.
    argv = programs.shell_line(check.command)
    child = Child(f"{run.id}.{name}", argv, Path(check.cwd), inherited_env() | run.env, stdout=log, stderr=log)
    # A check may be silent from start to end.
    ending = run_child(child, dataclasses.replace(limits, start_seconds=0), keep_going=lambda: not run.is_cancelled())
    run.stop_if_cancelled()
    if ending.interruption:
        with log.open("a", encoding="utf-8") as file:
            file.write(f"\n[stopped by triflux: it {ending.interruption.message}]\n")
    result = CheckResult(check.command, _STOPPED if ending.interruption else ending.exit_code, ending.seconds, str(log))
    run.log(f"{step} passed" if result.passed else f"{step} failed with exit {result.exit_code}; see {log}")
    return result


def refuse_deep_nesting() -> None:
    if len(jobs := parent_jobs()) >= MAX_NESTING:
        message = f"this is already a worker's worker (jobs {', '.join(jobs)}), and triflux nests no deeper"
        raise TfxError(message, fix="do the task yourself")


def given_check(command: str, cwd: Path) -> Check:
    if not utf8_size(command.strip(), "--check") or "\0" in command:
        raise Misuse("--check is not a command", fix="give the command that proves the work, or drop the flag")
    return Check(command, str(cwd))


def can_fork() -> bool:
    """TFX_NO_FORK takes the way of Windows on any system, which is how that way is tested."""
    return not (system.IS_WINDOWS or os.environ.get("TFX_NO_FORK"))


def start_detached(module: str, *args: str, lock: BinaryIO, log: BinaryIO, stdin: bytes = b"") -> None:
    """The process is born holding `lock`, so the lock is never free in between. `stdin` needs `not can_fork()`."""
    # The go-between leaves at once, which puts the process out of reach of whoever kills our process tree.
    go_between = ["/bin/sh", "-c", '"$@" &', "sh"] if can_fork() else [sys.executable, "-I", "-S", "-c", _RELAY]
    subprocess.run(
        [*go_between, sys.executable, "-E", "-s", "-X", f"utf8={sys.flags.utf8_mode}", "-m", module, *args],
        cwd=Path(__file__).parents[2],
        input=stdin,
        stdout=log,
        stderr=log,
        **system.sharing(lock),
        **system.apart(),
    )
