"""Hooks and the HUD, started as Claude Code starts them, and the figures that they read."""

import json
import os
import re
import time
from datetime import UTC, datetime

from rig.home import PROJECT

HOOKS = json.loads((PROJECT / "hooks/hooks.json").read_text())["hooks"]
HUD = f'python3 -I -S "{PROJECT}/hooks/hud.py"'
HOUR, DAY = 3600, 86400


def hook_commands(name, subject=None):
    """Those that an event starts. `subject` is its tool, agent or command; without one, the first matcher counts."""
    fitting = (group for group in HOOKS[name] if not subject or re.fullmatch(group.get("matcher", ".*"), subject))
    return [registered["command"] for registered in next(fitting)["hooks"]]


def hook_command(name):
    return hook_commands(name)[0]


def hook_env(session="s1"):
    return {"CLAUDE_PLUGIN_ROOT": str(PROJECT), "CLAUDE_PID": str(os.getpid()), "CLAUDE_CODE_SESSION_ID": session}


def event(name, session="s1", **fields):
    """Without spaces, as Claude Code writes it."""
    return json.dumps({"session_id": session, "hook_event_name": name, **fields}, separators=(",", ":"))


def hook(home, name, session="s1", env=None, **fields):
    """The hook's answer; empty if it gave none."""
    command = hook_commands(name, fields.get("tool_name") if name == "PreToolUse" else None)[0]
    done = home.run("sh", "-c", command, stdin=event(name, session, **fields), env=hook_env(session) | (env or {}))
    _assert_quiet(home, done)
    return json.loads(done.stdout or "{}")


def record_python(home):
    """From now on, the file that is returned gets the input of every `python3`."""
    python, inputs = home.run("sh", "-c", "command -v python3").stdout.strip(), home.write(home.root / "inputs", "")
    home.write(home.bin / "python3", f'#!/bin/sh\ntee -a {inputs} | {python} "$@"\n').chmod(0o755)
    return inputs


def hud(home, status=None, **env):
    """The rows drawn, without colour unless NO_COLOR is given as empty."""
    done = home.run("sh", "-c", HUD, stdin=json.dumps(status or {}), env={"NO_COLOR": "1", **env})
    _assert_quiet(home, done)
    return done.stdout.splitlines()


def _assert_quiet(home, done):
    log = home.state / "hook-errors.log"
    assert (done.returncode, done.stderr) == (0, "")
    assert not log.exists(), log.read_text()


def status(five_hour=31, session="s1", cost=0.42):
    """What Claude Code gives a subscriber's status line."""
    now = int(time.time())
    return {
        "session_id": session,
        "cost": {"total_cost_usd": cost},
        "context_window": {"used_percentage": 49},
        "rate_limits": {
            "five_hour": {"used_percentage": five_hour, "resets_at": now + 2 * HOUR + 355},
            "seven_day": {"used_percentage": 55, "resets_at": now + 3 * DAY + 4 * HOUR + 1800},
        },
    }


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def token_count(percent, *, age=0, resets_in=HOUR + 55, limit_id="codex"):
    """A line of a Codex rollout."""
    window = {"used_percent": percent, "window_minutes": 300, "resets_at": int(time.time() + resets_in)}
    payload = {"type": "token_count", "rate_limits": {"limit_id": limit_id, "primary": window, "secondary": None}}
    return json.dumps({"timestamp": iso(time.time() - age), "type": "event_msg", "payload": payload}) + "\n"


def rollout(home, text, day="2026/01/02", name="a"):
    return home.write(f".codex/sessions/{day}/rollout-{name}.jsonl", text)
