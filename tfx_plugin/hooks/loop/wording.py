"""What the hooks tell the agent and the advisor."""

from __future__ import annotations

import os
import shlex
from typing import Any

from tfx_plugin.hooks.loop.anchor import Anchor
from tfx_plugin.hooks.loop.rules import Demand, Loop
from tfx_plugin.hooks.loop.store import Launch
from tfx_plugin.state.text import time_span

ADVISOR = "triflux:advisor"
_HISTORY_CHARACTERS = 40_000


def orders(anchor: Anchor) -> str:
    return (
        f"The triflux advisor loop is on. Work on the {anchor.kind} below. The user is away: decide for yourself, and "
        "ask nothing. When you think the work is done, say what you did and end your turn; an advisor then looks at "
        "it, once no background shell is left, so stop any server first. "
        f"Earlier rounds and their advice, if any: `{_tfx()} loop log`.\n\n{_quoted(anchor)}"
    )


def demand(what: Demand, loop: Loop) -> str:
    return {
        "advisor": f"Advisor loop, round {loop.round} of at most {loop.max_rounds}. Call the Agent tool now with "
        f'subagent_type "{ADVISOR}" and the prompt "Advise."; triflux briefs it. If it runs in the background, end '
        "your turn to wait. Act on its advice, or say why a point is wrong. Then say what you did and end your turn. "
        "If it has nothing left, change nothing.",
        "check": "The advisor has nothing left, but the check has not passed on these files. "
        f"Run `{_tfx()} loop check` with the longest timeout. Mend what fails, then end your turn.",
        "recap": f"The advisor loop has ended: {loop.why}. Run `{_tfx()} loop log`, and recap each round for the user: "
        "what the advisor found, and what was done. Say whether a check passed, or there was none. Change nothing.",
    }[what]


def alarm(waited: float) -> str:
    return (
        f"The advisor loop has waited {time_span(waited)} for background shells. Stop each that hangs or will never "
        "end, such as a server. Leave those that are still at work. Then end your turn."
    )


def brief(launch: Launch, loop: Loop, log: list[dict[str, Any]]) -> str:
    history = "\n\n".join(f"[round {entry['round']}, {entry['event']}]\n{entry['text']}" for entry in log)
    cut = "(Earlier rounds are left out.)\n…" if len(history) > _HISTORY_CHARACTERS else ""
    return (
        f"Advise on round {loop.round} of the work in {launch.root}.\n\n{_quoted(launch.anchor)}\n\n"
        f"<log>\n{cut}{history[-_HISTORY_CHARACTERS:]}\n</log>"
    )


def _quoted(anchor: Anchor) -> str:
    check = f"\n\nIts check: {anchor.check}" if anchor.check else ""
    return f"<{anchor.kind}>\n{anchor.text}\n</{anchor.kind}>{check}"


def _tfx() -> str:
    return shlex.quote(os.path.join(os.environ["CLAUDE_PLUGIN_ROOT"], "bin", "tfx"))
