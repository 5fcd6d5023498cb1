"""What the sandbox adds to a check: preparing it, starting bubblewrap, and cleaning up."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from typing import Any, Literal
from unittest import mock

from bench.harness import Figure, user
from tfx_plugin import sandbox
from tfx_plugin.state import programs

_ROUNDS = 40


def figures() -> Iterator[Figure]:
    with user() as (home, _), mock.patch.dict(os.environ, home.env, clear=True):
        home.commit({f"src/{number // 50}/{number}.py": "" for number in range(1000)})
        yield _added(home, "the sandbox adds to a check")
        home.write(".claude/settings.json", '{"permissions": {"deny": ["Read(*.pem)", "Read(~/private/**)"]}}')
        yield _added(home, "with read denials, in 1,000 files")


def _added(home: Any, name: str) -> Figure:
    times = [(_milliseconds(home, "write"), _milliseconds(home, "full")) for _ in range(_ROUNDS)]
    inside, outside = (statistics.median(column) for column in zip(*times, strict=True))
    return Figure(name, inside - outside, 30, "ms", f"{inside:.1f} ms - {outside:.1f} ms")


def _milliseconds(home: Any, access: Literal["write", "full"]) -> float:
    policy, started = sandbox.Policy(access, home.repo, home.repo), time.perf_counter()
    with sandbox.confined(programs.shell_line("true"), home.env, home.repo, policy) as (argv, env):
        subprocess.run(argv, env=env, cwd=home.repo, check=True)
    return (time.perf_counter() - started) * 1000
