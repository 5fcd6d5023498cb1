"""Each hook and the HUD beside `node -e ""`, in a new home and in one with a long history."""

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from bench.harness import Figure, ratio, succeed, user
from rig import session
from rig.home import PROJECT
from rig.tfx import CALCULATOR, Tfx
from tfx_plugin.runs.store import Store
from tfx_plugin.state import locks, watchlist

_ROUNDS = 60
_PAST_RUNS = 10_000
_ROLLOUTS, _ROLLOUT_BYTES = 1000, 1_000_000
_NOISE = 1.1
_AGENT = {"tool_name": "Agent", "tool_input": {"description": "look", "prompt": "x" * 2000, "subagent_type": "Explore"}}


def figures() -> Iterator[Figure]:
    with user() as (new, _), user() as (old, _), _in_use(new), _in_use(old):
        _add_history(old)
        node = functools.partial(succeed, new, "sh", "-c", 'node -e ""')
        calls, later_calls = _calls(new), _calls(old)
        for name, call in calls.items():
            yield ratio(f"{name} / node", call, node, at_most=1.1 if "HUD" in name else 1.0, rounds=_ROUNDS)
        for name, call in calls.items():
            yield ratio(f"{name}, long history / none", later_calls[name], call, at_most=_NOISE, rounds=_ROUNDS)


def _calls(home: Any) -> dict[str, Callable[[], object]]:
    def start(command: str, stdin: str) -> str:
        env = {"CLAUDE_PLUGIN_ROOT": str(PROJECT), "CLAUDE_PID": str(os.getpid()), "COLUMNS": "100"}
        output = succeed(home, "sh", "-c", command, stdin=stdin, env=env)
        if (log := home.state / "hook-errors.log").exists():
            raise RuntimeError(log.read_text())
        return output

    turns = itertools.count()
    newest = max(Path(home.path, ".codex/sessions").rglob("*.jsonl"))

    def draw_news() -> str:
        with newest.open("a") as rollout:
            rollout.write(session.token_count(40))
        return start(session.HUD, json.dumps(session.status(cost=next(turns))))

    hooks = {
        f"{name} hook": functools.partial(start, session.hook_command(name), session.event(name, **_AGENT))
        for name in session.HOOKS
    }
    redraw = functools.partial(start, session.HUD, json.dumps(session.status()))
    if len(redraw().splitlines()) != 3:
        raise RuntimeError(f"the HUD should show Claude, Codex and a run, not: {redraw()}")
    return {**hooks, "HUD": redraw, "HUD with all figures new": draw_news}


@contextlib.contextmanager
def _in_use(home: Any) -> Iterator[None]:
    """With settings, Codex's figures and a running run."""
    tfx = Tfx(home)
    home.commit(CALCULATOR)
    tfx.configure('[effort]\nExplore = "medium"\n')
    run_id = tfx("auto", "say ok")["id"]
    session.rollout(home, session.token_count(40), day="2999/01/01")
    with mock.patch.dict(os.environ, home.env, clear=True):
        watchlist.put(run_id, title="say ok", status="running", session="s1", started=time.time(), lanes=["codex"])
        lock = locks.hold(watchlist.supervisor_lock(run_id))
    with lock:
        yield


def _add_history(home: Any) -> None:
    with mock.patch.dict(os.environ, home.env, clear=True), Store() as store:
        (model,) = store.latest(None, 1)
        request = store.request(model.id)
        for number in range(_PAST_RUNS):
            run = dataclasses.replace(model, id=f"p{number:05}")
            store.add(run, request)
            run.folder.mkdir()
    turn = json.dumps({"type": "response_item", "payload": "x" * 10_000}) + "\n" + session.token_count(10, age=86400)
    text = turn * (_ROLLOUT_BYTES // len(turn) + 1)
    for number in range(_ROLLOUTS):
        session.rollout(home, text, day=f"2020/{number // 100 + 1:02}/{number // 5 % 20 + 1:02}", name=f"{number:04}")
    os.sync()
