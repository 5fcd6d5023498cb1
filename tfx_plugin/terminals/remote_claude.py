"""What Claude Code says of itself on a host that has no triflux: its registry, its transcripts and its screen."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from tfx_plugin.state.files import field
from tfx_plugin.terminals.claude import text_of
from tfx_plugin.terminals.multiplexer import Pane
from tfx_plugin.terminals.shell import Shell

Entry = dict[str, Any]

_IN_ITS_FOLDER = 'cd "${CLAUDE_CONFIG_DIR:-$HOME/.claude}" || exit 0; '
_LIVING = 'cd sessions && for file in *.json; do kill -0 "${file%.json}" && cat "$file" && echo; done; true'
# Its other lines are far longer, and of no use here.
_MESSAGES = 'cat projects/*/"$1".jsonl | grep -F "\\"role\\":\\"$2\\"" | grep -F "\\"type\\":\\"$2\\"" | tail -n 20'


def registration(shell: Shell, pane: Pane) -> Entry:
    """Empty until Claude Code is past the dialogs of its start."""
    place = re.compile(rf"{re.escape(pane.session)}:@\d+\.{pane.id}")
    entries = _entries(shell.script(_IN_ITS_FOLDER + _LIVING))
    # The pane's own process may be a wrapper, and a Claude that this one started is in the same pane.
    found = [entry for entry in entries if entry.get("pid") == pane.pid or place.fullmatch(str(entry.get("tmux")))]
    return min(found, key=lambda entry: (entry.get("pid") != pane.pid, entry.get("startedAt", 0)), default={})


def messages(shell: Shell, session_id: str, role: str) -> dict[str, str]:
    """The last few texts of the user or the assistant, by their ids."""
    entries = _entries(shell.script(_IN_ITS_FOLDER + _MESSAGES, session_id, role))
    texts = {entry.get("uuid", ""): text_of(field(entry, "message", "content")) for entry in entries}
    return {key: text for key, text in texts.items() if text}


def holds(message: str, text: str) -> bool:
    """Claude Code wraps a long paste in tags, spells out its tabs, and takes a slash command apart."""
    words = text.split()
    return "".join(words) in "".join(message.split()) or f"<command-name>{words[0]}</command-name>" in message


def _entries(lines: str) -> Iterator[Entry]:
    for line in lines.split("\n"):
        with contextlib.suppress(ValueError):  # It may be half written.
            if isinstance(entry := json.loads(line), dict):
                yield entry
