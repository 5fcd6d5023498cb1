"""Finding a program, running a short command, and waiting for a condition."""

from __future__ import annotations

import itertools
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError

T = TypeVar("T")

_ERROR_CHARS = 2000
_BATCH = (".cmd", ".bat")
# How a shim from npm or pnpm ends: with a file named from the shim's own folder, then all the arguments.
_TARGET = r'"%~?dp0%?\\(?P<target>[^"%]+)" +%\*\s*$'
_RUNS_SCRIPT = rf'(?:"%_prog%"|\bnode)(?P<flags>(?: +-[\w=-]+)*) +{_TARGET}'
_RUNS_PROGRAM = rf"^@?{_TARGET}"


class CommandFailed(TfxError):
    """A short command could not start, took too long, or exited with an error."""


def find(name: str) -> str | None:
    """The absolute path of a program that is named, or whose path is given."""
    if not system.IS_WINDOWS:
        found = shutil.which(name)
        return found and os.path.abspath(found)
    # `which` would try the working folder first, and can pick the sh script that npm puts beside a shim.
    folders = [""] if os.path.dirname(name) else filter(os.path.isabs, os.get_exec_path())
    endings = ("",) if name.lower().endswith((".exe", *_BATCH)) else (".exe", *_BATCH)
    places = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    # lexists, because a Store app such as wt.exe is a link that cannot be followed.
    return next(map(os.path.abspath, filter(os.path.lexists, places)), None)


def find_trusted(name: str) -> str | None:
    """Like `find`, for a program that runs outside any sandbox: never one from a tree that workers write."""
    return find(name) if os.path.dirname(name) else paths.find_program(name)


def direct(argv: Sequence[str]) -> list[str]:
    """`argv` with a shim replaced by what it runs: cmd.exe would act on `&`, `%` and quotes in the arguments."""
    program = argv[0]
    if system.IS_WINDOWS or not os.path.dirname(program):
        if not (trusted := find_trusted(program)) and (planted := find(program)):
            message = f"{program} is only at {planted}, where a worker could have put it"
            raise CommandFailed(message, fix=f"install {program} outside the project")
        program = trusted or program
    return [*(_behind(program) if program.lower().endswith(_BATCH) else [program]), *argv[1:]]


def run(
    argv: Sequence[str],
    *,
    name: str | None = None,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    seconds: float = 60,
    fix: str = "run it by hand to see what is wrong",
) -> subprocess.CompletedProcess[str]:
    """Run a short command to its end, whatever its exit code. Raises CommandFailed if it cannot start or hangs.

    `name` is what an error calls it, in place of its first words.
    """
    try:
        return subprocess.run(
            direct(argv), cwd=cwd, env=env, input=stdin, timeout=seconds,
            capture_output=True, encoding="utf-8", errors="replace",
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise CommandFailed(f"{name or _label(argv)} did not finish in {seconds:g} s", fix=fix) from None
    except OSError as error:
        raise CommandFailed(f"{name or _label(argv)} cannot start: {error.strerror}", fix=fix) from None


def output(
    argv: Sequence[str],
    *,
    name: str | None = None,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    seconds: float = 60,
    fix: str = "run it by hand to see what is wrong",
) -> str:
    """Like `run`, but returns what the command printed, and any exit code but 0 raises CommandFailed too."""
    done = run(argv, name=name, cwd=cwd, env=env, stdin=stdin, seconds=seconds, fix=fix)
    if done.returncode:
        printed = f"{done.stderr.strip()}\n{done.stdout.strip()}".strip()
        raise CommandFailed(f"{name or _label(argv)} failed: {printed[:_ERROR_CHARS]}", fix=fix)
    return done.stdout


def _label(argv: Sequence[str]) -> str:
    """The program and its verbs. Flags and values are left out, as they may be long or hold a secret."""
    verbs = itertools.takewhile(lambda word: word.isalpha(), argv[1:3])
    return f"`{' '.join([os.path.basename(argv[0]), *verbs])}`"


def shell_line(command: str) -> list[str]:
    """How a command of the user's own is run."""
    return [bash(), "-o", "pipefail", "-c", "--", command]


def bash() -> str:
    if not system.IS_WINDOWS:
        return find_trusted("bash") or "bash"
    # The bash on PATH is often WSL's, which is another machine.
    git_folder = os.path.dirname(find_trusted("git") or "")
    beside_git = [os.path.join(git_folder, up, "bin", "bash.exe") for up in ("..", "../..")]
    for path in (os.environ.get("CLAUDE_CODE_GIT_BASH_PATH", ""), *beside_git):
        if os.path.isabs(path) and os.path.isfile(path):
            return os.path.normpath(path)
    raise Misuse("Git Bash was not found", fix="install Git for Windows, or set CLAUDE_CODE_GIT_BASH_PATH")


def _behind(shim: str) -> list[str]:
    with open(shim, encoding="utf-8", errors="replace") as file:
        text = file.read()
    folder = os.path.dirname(shim)

    def target(found: re.Match[str]) -> str:
        return os.path.normpath(os.path.join(folder, *found["target"].split("\\")))

    if "node.exe" in text and (script := re.search(_RUNS_SCRIPT, text, re.MULTILINE)):
        if not (node := find(os.path.join(folder, "node.exe")) or find_trusted("node")):
            raise Misuse(f"{shim} needs Node.js, which is not on PATH", fix="install Node.js")
        return [node, *script["flags"].split(), target(script)]
    if (program := re.search(_RUNS_PROGRAM, text, re.MULTILINE)) and program["target"].lower().endswith(".exe"):
        return [target(program)]
    raise Misuse(
        f"{shim} is a batch file, which could take its arguments for commands",
        fix="install the program with npm, or give the path of its .exe",
    )


def require(program: str, package: str) -> None:
    if not find_trusted(program):
        raise TfxError(f"{program} is not on PATH", fix=f"install {package}, then try again")


def wait_until(condition: Callable[[], T], seconds: float | None, *, interval: float = 0.02) -> T:
    """The first true result of `condition`, or its last one when the time is up. With None there is no limit."""
    started = time.monotonic()
    while not (result := condition()) and (seconds is None or time.monotonic() - started < seconds):
        time.sleep(interval)
    return result
