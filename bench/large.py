"""A repository of 50,000 files: a dispatch, a ready worktree, and how a review, an undo and a landing grow."""

import functools
import itertools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from bench.harness import Figure, ratio, succeed, user
from rig import faulty
from rig.home import PROJECT
from rig.reviews import review
from rig.tfx import TFX
from tfx_plugin.snapshots.tree import SETTLING_NS

_BARE = ("codex", "exec", "--json", "--sandbox", "workspace-write", "--model", "gpt-6.1-sol", "-")
_FILES, _IGNORED_FILES = 50_000, 100_000
_CHANGED_SHARE = 200
"""One file in this many is changed."""

# What `tfx` does for a team's first worker, before that starts.
_WORKTREE = """
import sys
from pathlib import Path
from tfx_plugin.checks import dependencies
from tfx_plugin.git import landing, worktrees
from tfx_plugin.git.command import list_ignored

root, folder = Path.cwd(), Path(sys.argv[1])
start, worktree = landing.BaseRef(root, folder.name).catch_up(), worktrees.Worktree(root, folder, folder.name)
with worktree.creating(start, [], lambda: dependencies.link(root, folder), list_ignored(root)):
    assert (folder / "node_modules/package0/lib0/file0.js").exists()
"""
# Runs a command, waits for the processes that it leaves too, and prints the most memory that one of them held.
_MEASURED = """
import ctypes, os, resource, subprocess, sys

PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
try:
    while os.wait():
        pass
except ChildProcessError:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class _Cost(NamedTuple):
    seconds: float
    megabytes: float


def figures() -> Iterator[Figure]:
    with user() as (home, _):
        _commit_files(home, _FILES // 10)
        usual = _costs(home, _FILES // 10)
    with user() as (home, _):
        _commit_files(home, _FILES)
        yield from _dispatches(home)
        yield _worktree(home)
        for name, cost in _costs(home, _FILES).items():
            for what, unit, large, small in zip(("time", "memory"), ("s", "MB"), cost, usual[name], strict=True):
                detail = f"{large:.1f} {unit} / {small:.1f} {unit}"
                yield Figure(f"{name} at ten times the size, {what}", large / small, 10, "×", detail)


def _source_name(number: int) -> str:
    return f"part{number // 1000}/module{number // 20}/file{number}.py"


def _commit_files(home: Any, count: int) -> None:
    home.git("config", "gc.auto", "0")  # It would run in the background of the timing.
    home.commit({".gitignore": "node_modules/\n"} | {_source_name(n): f"value = {n}\n" * 100 for n in range(count)})
    home.git("repack", "-adq")
    # A snapshot reads a file again for as long as it is young.
    time.sleep(SETTLING_NS / 1e9)


def _dispatches(home: Any) -> Iterator[Figure]:
    auto = functools.partial(succeed, home, TFX, "auto", "say ok")
    bare = functools.partial(succeed, home, *_BARE, stdin="say ok")
    aside = itertools.count()

    def first_auto() -> None:
        (home.state / "snapshots").rename(home.root / f"snapshots{next(aside)}")
        auto()

    auto()
    name = f"tfx auto / codex exec, {_FILES:,} files"
    yield ratio(f"{name}, first run", first_auto, bare, at_most=5, rounds=3)
    yield ratio(f"{name}, later runs", auto, bare, at_most=2, rounds=40)
    for number in range(_IGNORED_FILES):
        home.write(home.repo / f"node_modules/package{number // 100}/lib{number // 20}/file{number}.js", "")
    yield ratio(f"{name}, {_IGNORED_FILES:,} ignored", auto, bare, at_most=2, rounds=40)


def _worktree(home: Any) -> Figure:
    folders = (home.root / f"worktree{number}" for number in itertools.count())

    def ready() -> None:
        succeed(home, sys.executable, "-c", _WORKTREE, next(folders), env={"PYTHONPATH": str(PROJECT)})

    def plain() -> None:
        home.git("worktree", "add", "--quiet", next(folders))

    return ratio(f"ready worktree / git worktree add, {_FILES:,} files", ready, plain, at_most=1.5, rounds=3, warm_up=0)


def _costs(home: Any, count: int) -> dict[str, _Cost]:
    """The CLI is a stand-in, so that its own time and memory hide nothing."""
    names = [_source_name(number) for number in range(0, count, _CHANGED_SHARE)]
    edit = f"for name in {names!r}: print('more = 1', file=open(name, 'a'))\nfinish()"
    home.uninstall("claude", "gemini")
    faulty.codex(home, edit)
    succeed(home, TFX, "auto", "edit")
    faulty.codex(home, f"finish({review()!r})")
    costs = {"review": _measure(home, "review"), "undo": _measure(home, "undo")}
    if home.git("status", "--porcelain"):
        raise RuntimeError("undo left changes")
    faulty.codex(home, edit)
    run = json.loads(succeed(home, TFX, "auto", "edit", "--branch", "--json", timeout=600))
    costs["landing"] = _measure(home, "merge", run["id"])
    if len(home.git("status", "--porcelain").splitlines()) != len(names):
        raise RuntimeError("the work has not landed")
    return costs


def _measure(home: Any, *args: str) -> _Cost:
    started = time.perf_counter()
    kilobytes = int(succeed(home, sys.executable, "-c", _MEASURED, TFX, *args, timeout=600))
    return _Cost(time.perf_counter() - started, kilobytes * 1024 / 1e6)
