"""Starting processes: a worker or a check, which is run to its end, or a background process that outlives us."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tfx_plugin import sandbox
from tfx_plugin.checks import reports
from tfx_plugin.config.files import utf8_size
from tfx_plugin.config.settings import Limits, SandboxSettings
from tfx_plugin.git.command import REPOSITORY_VARIABLES, find_root
from tfx_plugin.lanes import Failure
from tfx_plugin.runs.records import STOPPED, Check, CheckResult
from tfx_plugin.runs.run import PARENT_JOBS, Run, parent_jobs
from tfx_plugin.state import files, paths, programs, system
from tfx_plugin.state.errors import Misuse, TfxError

HUB_TOKEN = "TFX_HUB_TOKEN"

_CALLERS_OWN = {
    *REPOSITORY_VARIABLES, HUB_TOKEN, "TFX_NO_FORK",
    "CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_ENV_FILE",
    "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR",
}  # fmt: skip
# What the CLIs, gh and tmux start by name, outside any sandbox. Two of the CLIs begin with `#!/usr/bin/env node`.
_PINNED_PROGRAMS = (
    "node", "git", "gh", "ssh", "sh", "bash", "zsh", "env", "rg", "bwrap", "socat", "tmux", "ps", "pgrep", "which",
    "uname", "security", "codex", "claude", "gemini", "agy",
)  # fmt: skip

_POLL_SECONDS = 0.02
_LONGEST_TICK_SECONDS = 1
"""A longer pause between two polls means that we were suspended, and the child with us."""

KEPT_LOG_BYTES = 2_000_000
"""At each end of a log, once its process has ended."""
MAX_EVENTS_BYTES = 2_000_000_000
# More than a report may have, so that a log that was cut is never read as a complete list of tests.
_LIVE_HEAD_BYTES = reports.MAX_BYTES + 1_000_000
_LIVE_SLACK_BYTES = 50_000_000

MAX_NESTING = 2

_RELAY = "import subprocess, sys; subprocess.Popen(sys.argv[1:], close_fds=False)"

_PR_SET_CHILD_SUBREAPER = 36
_adopts_orphans = False


def inherited_env() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _CALLERS_OWN}
    safe, writable = paths.split_search_path()
    if writable:
        # The project's .venv/bin has to stay ahead of the system's Python, so it cannot just be moved to the end.
        pinned = _pin_programs(safe)
        folders = [pinned, *os.get_exec_path()] if pinned else [*safe, *writable]
        env["PATH"] = os.pathsep.join(dict.fromkeys(folders))
    return env


def _pin_programs(safe: list[str]) -> str | None:
    """A folder of links to the real programs, for the front of PATH. None where links cannot be made."""
    ours = os.path.join(paths.state_dir(), "programs")
    safe = [folder for folder in safe if os.path.dirname(folder) != ours]
    found = list(filter(None, (paths.find_program(name, safe) for name in _PINNED_PROGRAMS)))
    if system.IS_WINDOWS:  # A program there looks for its libraries beside the link.
        return None
    try:
        folder = paths.private_state_dir("programs", paths.key_of("\0".join(found)))
        for program in found:
            with contextlib.suppress(FileExistsError):
                os.symlink(program, os.path.join(folder, os.path.basename(program)))
    except OSError:
        return None
    return folder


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


class _CappedLog:
    """A file that a child appends to. It is no pipe, since Node drops what a pipe has not taken when it exits."""

    def __init__(self, path: Path) -> None:
        self._path, self._dropped, self._end = path, 0, b""

    def printed(self) -> int:
        size = self._path.stat().st_size
        if size <= _LIVE_HEAD_BYTES + _LIVE_SLACK_BYTES:
            return size + self._dropped
        self._cut()
        return _LIVE_HEAD_BYTES + self._dropped

    def close(self) -> None:
        if self._dropped:
            self._cut()
            with self._path.open("ab") as file:
                file.write(files.CUT + self._end)

    def _cut(self) -> None:
        with self._path.open("r+b", 0) as file:
            file.seek(max(_LIVE_HEAD_BYTES, file.seek(0, os.SEEK_END) - KEPT_LOG_BYTES))
            end = file.read(2 * KEPT_LOG_BYTES)
            file.truncate(_LIVE_HEAD_BYTES)
            self._dropped += file.tell() - _LIVE_HEAD_BYTES
        self._end = (self._end + end)[-KEPT_LOG_BYTES:]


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
        log = _CappedLog(child.stderr)
        events = None if child.stdout == child.stderr else stdout.fileno()
        try:
            interruption = _watch(process, log, events, limits, keep_going)
        finally:
            if process.returncode is None or may_have_descendants():
                from tfx_plugin.runs import orphans

                orphans.stop_owned(child.owner, leader=process.pid)
    log.close()
    return ChildResult(process.wait(), round(time.monotonic() - started, 2), interruption)


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent ends becomes this process's child."""
    global _adopts_orphans
    if sys.platform == "linux":
        import ctypes

        _adopts_orphans = ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def may_have_descendants() -> bool:
    """Reaps those that have ended. To look for them, psutil has to load, and to read every process of the machine."""
    # Another thread may be waiting for the exit code of a child.
    if sys.platform != "linux" or not _adopts_orphans or threading.active_count() > 1:
        return True
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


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
    process: subprocess.Popen[bytes],
    log: _CappedLog,
    events: int | None,
    limits: Limits,
    keep_going: Callable[[], bool],
) -> Failure | None:
    last_poll, age, last_growth = time.monotonic(), 0.0, 0.0
    printed = 0
    # Given a timeout, `wait` would poll, and so notice the end late.
    waiting = threading.Thread(target=process.wait, daemon=True)
    waiting.start()
    while True:
        waiting.join(_POLL_SECONDS)
        if not waiting.is_alive():
            return None
        if not keep_going():
            return Failure("cancelled", "was cancelled", "`tfx diff` shows what it had changed")
        now, event_bytes = time.monotonic(), os.fstat(events).st_size if events else 0
        if event_bytes > MAX_EVENTS_BYTES:
            return Failure("crashed", f"printed over {MAX_EVENTS_BYTES / 1e9:g} GB", "look at `tfx logs`")
        last_poll, age = now, age + min(now - last_poll, _LONGEST_TICK_SECONDS)
        if (size := event_bytes + log.printed()) != printed:
            printed, last_growth = size, age
        if failure := overdue(limits, age=age, silence=age - last_growth, has_printed=printed > 0):
            return failure


def run_check(
    run: Run, step: str, check: Check, limits: Limits, settings: SandboxSettings | None = None
) -> CheckResult:
    """`settings` replace the run's own sandbox."""
    run.stop_if_cancelled()
    run.log(f"running {check.command}")
    name = run.qualified(step)
    log = run.record.folder / f"{name}.log"
    policy = sandbox_policy(settings or run.request.sandbox, run.root, find_root(Path(check.cwd)))
    result = run_in_sandbox(f"{run.id}.{name}", check, policy, log, limits, lambda: not run.is_cancelled(), run.env)
    run.stop_if_cancelled()
    run.log(f"{step} passed" if result.passed else f"{step} failed with exit {result.exit_code}; see {log}")
    return result


def sandbox_policy(settings: SandboxSettings, root: Path, tree: Path) -> sandbox.Policy:
    """`tree` is where the check runs: the user's `root`, or a worktree or a copy of it."""
    writable, readable = (list(map(Path, paths)) for paths in (settings.writable, settings.readable))
    return sandbox.Policy(settings.access, tree, root, writable, readable, settings.env)


def run_in_sandbox(
    owner: str,
    check: Check,
    policy: sandbox.Policy,
    log: Path,
    limits: Limits,
    keep_going: Callable[[], bool],
    extra_env: Mapping[str, str],
) -> CheckResult:
    """Run a check, and store the result of each test beside its log."""
    log.unlink(missing_ok=True)
    cwd, began = Path(check.cwd), time.time()
    env = inherited_env() | dict(extra_env) | ({"CI": "true"} if check.origin == "found" else {})
    source = Path(check.copied_from or policy.tree)
    env |= worktree_env(policy.repository, source, env)
    env |= worktree_env(source, policy.tree, env)
    with tempfile.TemporaryDirectory(prefix="reports-", dir=log.parent, ignore_cleanup_errors=True) as folder:
        env |= sandbox.own_cargo_target(env, policy, folder)
        command, env = reports.prepare(check.command, env, Path(folder))
        policy = dataclasses.replace(
            policy, writable=[*policy.writable, Path(folder)], readable=[*policy.readable, source]
        )
        with sandbox.confined(programs.shell_line(command), env, cwd, policy) as (argv, env):
            # A check may be silent from start to end.
            limits = dataclasses.replace(limits, start_seconds=0)
            ending = run_child(Child(owner, argv, cwd, env, stdout=log, stderr=log), limits, keep_going=keep_going)
        if ending.exit_code and (failure := sandbox.failed_to_start(files.head(log, 1000)[0])):
            raise failure
        report = reports.read(Path(folder), log, policy.tree, command=check.command, junit=check.junit, started=began)
    files.cut_middle(log, KEPT_LOG_BYTES)
    if ending.interruption:
        with log.open("a", encoding="utf-8") as file:
            file.write(f"\n[stopped by triflux: it {ending.interruption.message}]\n")
    result = CheckResult(check.command, STOPPED if ending.interruption else ending.exit_code, ending.seconds, str(log))
    files.write_json(result.tests_path, vars(report) if report else {})
    return result


def worktree_env(root: Path, tree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """What makes a process in a worktree or a copy import that folder's code, rather than the user's."""
    if tree == root:
        return {}
    from tfx_plugin.checks import dependencies

    return dependencies.env(root, tree, env)


def explain_failure(settings: SandboxSettings, root: Path, output: str) -> str | None:
    """What the sandbox withheld from a check that failed with this output."""
    from tfx_plugin.sandbox.failures import explain

    return explain(output, sandbox_policy(settings, root, root), inherited_env())


def refuse_deep_nesting() -> None:
    if len(jobs := parent_jobs()) >= MAX_NESTING:
        message = f"this is already a worker's worker (jobs {', '.join(jobs)}), and triflux nests no deeper"
        raise TfxError(message, fix="do the task yourself")


def given_check(command: str, cwd: Path) -> Check:
    if not utf8_size(command.strip(), "--check") or "\0" in command:
        raise Misuse("--check is not a command", fix="give the command that proves the work, or drop the flag")
    return Check(command, str(cwd))


def can_fork() -> bool:
    """Apple's SQLite and system libraries are not safe after a fork. TFX_NO_FORK spawns on any system, for tests."""
    return not (system.IS_WINDOWS or sys.platform == "darwin" or os.environ.get("TFX_NO_FORK"))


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
