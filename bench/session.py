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
from rig.tfx import BROKEN, CALCULATOR, FIXED, Tfx
from tfx_plugin.runs.store import Store
from tfx_plugin.state import locks, paths, watchlist

_ROUNDS = 20
_PAST_RUNS = 10_000
_ROLLOUTS, _ROLLOUT_BYTES = 1000, 1_000_000
_NOISE = 1.1
_EDIT = {"tool_name": "Edit", "tool_response": {"originalFile": FIXED}}
_AGENT = {"tool_name": "Agent", "tool_input": {"description": "look", "prompt": "x" * 2000, "subagent_type": "Explore"}}
_COMMIT = {"tool_name": "Bash", "tool_input": {"command": "git commit -am work"}}
_TFX = {"tool_name": "Bash", "tool_input": {"command": "tfx status --json"}}
# For each matcher in hooks.json, something that it fits and the event's own fields.
_EVENTS: dict[str, dict[str, dict[str, Any]]] = {
    "PreToolUse": {"Agent": _AGENT, "Edit": _EDIT, "Bash": _COMMIT},
    "PostToolUse": {"Edit": _EDIT},
    "SessionStart": {"": {"source": "startup"}},
    "UserPromptExpansion": {"triflux:tfx-auto": {"command_name": "triflux:tfx-auto", "command_args": "say ok"}},
    "SubagentStop": {"triflux:advisor": {"agent_type": "triflux:advisor"}},
}
_KINDS = {"wake_up": "wake-up", "wake_for_runs": "wake-up for runs", "--build-only": "build"}

Calls = dict[str, Callable[[], object]]


def figures() -> Iterator[Figure]:
    with user() as (new, _), user() as (old, _):
        _begin_use(new)
        _begin_use(old)
        _add_history(old)
        node = functools.partial(succeed, new, "sh", "-c", 'node -e ""')
        hooks, later_hooks = _hooks(new), _hooks(old)
        # With a model's edit on record, the hook before a commit has all of its work to do.
        for calls in (hooks, later_hooks):
            calls["PostToolUse Edit"]()
        for name, call in hooks.items():
            label = name if _starts_python(new, call) else f"{name}, no Python"
            yield ratio(f"{label} / node", call, node, at_most=1.0, rounds=_ROUNDS)
        with _running(new), _running(old):
            prompt = hooks["UserPromptSubmit"]
            yield ratio("UserPromptSubmit during a run / node", prompt, node, at_most=1.0, rounds=_ROUNDS)
            huds, later_huds = _huds(new), _huds(old)
            for name, call in huds.items():
                yield ratio(f"{name} / node", call, node, at_most=1.1, rounds=_ROUNDS)
                yield ratio(f"{name}, long history / none", later_huds[name], call, at_most=_NOISE, rounds=_ROUNDS)
            later, now = (functools.partial(_call_all, calls) for calls in (later_hooks, hooks))
            yield ratio("every hook in turn, long history / none", later, now, at_most=_NOISE, rounds=_ROUNDS // 2)


def _call_all(calls: Calls) -> None:
    for call in calls.values():
        call()


def _start(home: Any, command: str, stdin: str, session_id: str = "s1") -> str:
    output = succeed(home, "sh", "-c", command, stdin=stdin, env={**session.hook_env(session_id), "COLUMNS": "100"})
    if (log := home.state / "hook-errors.log").exists():
        raise RuntimeError(log.read_text())
    return output


def _hooks(home: Any) -> Calls:
    """Every command in hooks.json."""
    calls: Calls = {}
    place = {"cwd": str(home.repo), "tool_input": {"file_path": str(home.repo / "calc.py")}}
    for name in session.HOOKS:
        for subject, fields in _EVENTS.get(name, {"": {}}).items():
            for command in session.hook_commands(name, subject):
                kind = next((kind for word, kind in _KINDS.items() if word in command), fields.get("tool_name", ""))
                label = f"{name} {kind}".strip()
                # In the run's own session, typed text would be kept for the next prompt, and the waiter would wait.
                session_id = "s2" if name == "UserPromptExpansion" or "wake_for_runs" in command else "s1"
                is_for_tfx = label in calls  # Bash has a second hook.
                event = session.event(name, session_id, **place | (_TFX if is_for_tfx else fields))
                label += " for tfx" * is_for_tfx
                calls[label] = functools.partial(_start, home, command, event, session_id)
    if len(calls) != sum(len(group["hooks"]) for groups in session.HOOKS.values() for group in groups):
        raise RuntimeError("hooks.json has a matcher that _EVENTS lacks")
    return calls


def _starts_python(home: Any, call: Callable[[], object]) -> bool:
    inputs = session.record_python(home)
    call()
    home.uninstall("python3")
    return bool(inputs.read_text())


def _huds(home: Any) -> Calls:
    turns = itertools.count()
    newest = max(Path(home.path, ".codex/sessions").rglob("*.jsonl"))

    def draw_news() -> str:
        with newest.open("a") as rollout:
            rollout.write(session.token_count(40))
        return _start(home, session.HUD, json.dumps(session.status(cost=next(turns))))

    redraw = functools.partial(_start, home, session.HUD, json.dumps(session.status()))
    if len(redraw().splitlines()) != 3:
        raise RuntimeError(f"the HUD should show Claude, Codex and a run, not: {redraw()}")
    return {"HUD": redraw, "HUD with all figures new": draw_news}


def _begin_use(home: Any) -> None:
    """Settings, a finished run, Codex's figures, and an edit that is not committed."""
    tfx = Tfx(home)
    home.commit(CALCULATOR | {"calc.py": FIXED})
    tfx.configure('[effort]\nExplore = "medium"\n')
    tfx("auto", "say ok")
    session.rollout(home, session.token_count(40), day="2999/01/01")
    home.write(home.repo / "calc.py", BROKEN)


@contextlib.contextmanager
def _running(home: Any) -> Iterator[None]:
    with mock.patch.dict(os.environ, home.env, clear=True):
        paths.private_state_dir("runs", "going1")
        watchlist.put("going1", title="say ok", status="running", session="s1", started=time.time(), lanes=["codex"])
        lock = locks.hold(watchlist.supervisor_lock("going1"))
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
