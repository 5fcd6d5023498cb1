"""One hook call: read the event, call its function, print the answer."""

from __future__ import annotations

import json
import os
import sys

from tfx_plugin.session import reminders
from tfx_plugin.state import paths

_HANDLERS = {"UserPromptSubmit": reminders.on_prompt}


def main() -> None:
    try:
        event = json.load(sys.stdin.buffer)
        if answer := _HANDLERS[event["hook_event_name"]](event):
            json.dump(answer, sys.stdout)
    except Exception:
        import traceback

        with open(os.path.join(paths.private_state_dir(), "hook-errors.log"), "a", encoding="utf-8") as log:
            traceback.print_exc(file=log)
