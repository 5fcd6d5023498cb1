"""A stand-in for `agy`, which cannot be installed here. It behaves as its documentation says."""

import argparse
import json
import os
import pickle
import signal
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from rig.replies import Hang, Refuse, Say, Shell, Write
from rig.wires import INPUT_TOKENS, OUTPUT_TOKENS

_ERRORS = {
    429: ("RESOURCE_EXHAUSTED", "Individual quota reached. Resets in 4h53m54s."),
    503: ("UNAVAILABLE", "The model is overloaded."),
}


@dataclass(frozen=True)
class TimeOut:
    """Reach --print-timeout part of the way through an answer."""

    text: str
    before_1_5: bool = False


@dataclass(frozen=True)
class Invocation:
    argv: list
    cwd: Path
    env: dict
    prompt: str


class Agy:
    """The stand-in's script and its record, kept in files because each invocation is a new process."""

    def __init__(self, folder):
        self._script, self._record = Path(folder, "agy-script"), Path(folder, "agy-record")

    def answers(self, *replies):
        """Give these replies in order, then the last for ever. A string is said."""
        self._script.write_bytes(pickle.dumps([Say(r) if isinstance(r, str) else r for r in replies]))

    @property
    def calls(self):
        return pickle.loads(self._record.read_bytes()) if self._record.exists() else []

    def record(self, call):
        self._record.write_bytes(pickle.dumps([*self.calls, call]))

    def next_reply(self):
        reply, *rest = pickle.loads(self._script.read_bytes())
        self.answers(*rest or [reply])
        return reply


def install(home, *replies):
    """Put `agy` on PATH. Refuse(401) is a signed-out user, Refuse(429) a spent quota."""
    tests = str(Path(__file__).parents[1])
    home.stand_in("agy", f"import sys\nsys.path.append({tests!r})\nfrom rig import agy\nagy.main({str(home.root)!r})\n")
    agy = Agy(home.root)
    agy.answers(*replies or ["ok"])
    return agy


def main(folder):
    agy, options = Agy(folder), _options()
    conversation = options.conversation or str(uuid.uuid4())
    _print("init", {"cwd": os.getcwd()}, conversation_id=conversation)
    for line in sys.stdin:
        agy.record(Invocation(sys.argv[1:], Path.cwd(), dict(os.environ), json.loads(line)["message"]["content"]))
        result, exit_code = _turn(agy, options)
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        _print("result", {"conversation_id": conversation, "status": "SUCCESS", "usage": usage, **result})
        if exit_code:
            sys.exit(exit_code)


def _options():
    parser = argparse.ArgumentParser(prog="agy", allow_abbrev=False)
    parser.add_argument("--input-format", choices=["stream-json"], required=True)
    parser.add_argument("--output-format", choices=["stream-json"], required=True)
    parser.add_argument("--print-timeout", default="5m")
    parser.add_argument("--model", default="")
    parser.add_argument("--effort", choices=["low", "medium", "high"])
    parser.add_argument("--conversation")
    parser.add_argument("--add-dir", action="append")
    parser.add_argument("--sandbox", action="store_true")
    parser.add_argument("--dangerously-skip-permissions", action="store_true")
    options = parser.parse_args()
    if options.print_timeout.isdigit():
        parser.error("--print-timeout needs a unit")
    if options.effort and options.model.endswith(tuple({"low", "medium", "high"} - {options.effort})):
        parser.error("--effort conflicts with the model")
    return options


def _turn(agy, options):
    """Act out replies until one ends the turn. Gives the result's fields and the exit code."""
    denied = []
    while True:
        match agy.next_reply():
            case Write(path, content):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).write_text(content)
                _step("tool", tool_name="write_to_file")
            case Shell(command):
                if options.dangerously_skip_permissions:
                    subprocess.run(command, shell=True, input=b"", capture_output=True, check=False)
                else:
                    denied.append({"action": "command", "target": command})
                _step("tool", tool_name="run_command", tool_info={"parameters": {"CommandLine": command}})
            case Say(text):
                _step("agent_response", text_delta=text)
                return {"response": text, "denied_actions": denied}, 0
            case TimeOut(text, before_1_5):
                _step("agent_response", text_delta=text)
                if before_1_5:
                    print(f"print timeout after {options.print_timeout}", file=sys.stderr)
                    return {"response": text}, 0
                return {"response": text, "finished_reason": "print_timeout"}, 3
            case Refuse(401):
                sys.exit("Error: authentication required")
            case Refuse(code):
                status, sentence = _ERRORS.get(code, ("UNKNOWN", "The request failed."))
                error = {"short_error": "model error", "status": status, "error_code": code}
                print(f"AGY_ERROR: {json.dumps(error)}\n{sentence}", file=sys.stderr)
                return {"status": "ERROR", "response": "", "error": "model error"}, 3
            case Hang():
                signal.pause()
            case reply:
                sys.exit(f"the stand-in cannot act out {reply}")


def _step(kind, **fields):
    _print("step_update", {"state": "DONE", "step_type": kind, **fields})


def _print(event, body, **fields):
    print(json.dumps({"event": event, event: body, **fields}), flush=True)
