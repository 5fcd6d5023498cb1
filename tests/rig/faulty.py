"""A stand-in `codex`, for process faults that the real one cannot be made to show."""

_PRELUDE = """
import json, os, subprocess, sys, time

if sys.argv[1] != "exec":
    sys.exit(1)
prompt = sys.stdin.read()

def emit(**event):
    print(json.dumps(event), flush=True)

def say(text):
    emit(type="item.completed", item={"type": "agent_message", "text": text})

def finish(text="finished"):
    say(text)
    emit(type="turn.completed", usage={"input_tokens": 1, "output_tokens": 1})
"""


def codex(home, body):
    """`body` is Python, with `prompt`, `emit`, `say` and `finish` at hand."""
    home.stand_in("codex", _PRELUDE + body)
