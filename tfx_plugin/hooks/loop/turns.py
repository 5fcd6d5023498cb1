"""The hooks of a session that has a loop, and the text that they send to the agent and the advisor.

Each hook saves the loop before it replies, so a hook that cannot save never blocks the session.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from typing import Any, Optional

from tfx_plugin.hooks import session_files
from tfx_plugin.hooks.loop import rules, tree
from tfx_plugin.hooks.loop.anchor import Anchor
from tfx_plugin.hooks.loop.rules import Demand, Facts, Loop
from tfx_plugin.hooks.loop.store import STATE, Launch, LoopStore
from tfx_plugin.hooks.protocol import deny
from tfx_plugin.hooks.readiness import tfx_command
from tfx_plugin.state import files
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import field
from tfx_plugin.state.text import one_line, time_span

Event = dict[str, Any]
Reply = Optional[dict[str, Any]]
# A monitor never ends, so waiting for one would silence the loop for good.
_WORK = ("subagent", "workflow", "shell")

_MAX_WAIT_SECONDS = 30 * 60
_POLL_SECONDS = 3

ADVISOR = "triflux:advisor"
_ADVICE = "Advise on round"
_HISTORY_CHARACTERS = 40_000


def _while_on(handler: Callable[[Event, LoopStore, Launch, Loop], Reply]) -> Callable[[Event], Reply]:
    @functools.wraps(handler)
    def call(event: Event) -> Reply:
        store = LoopStore(event["session_id"])
        try:
            with store.lock():
                if found := store.load():
                    return handler(event, store, *found) if found[1].status == "on" else None
                os.replace(store.path(STATE), store.path(f"{STATE}.damaged"))
                return {"systemMessage": "triflux: the loop has stopped, since its state is damaged. Launch it again."}
        except (OSError, TfxError) as error:
            return {"systemMessage": f"triflux: the loop cannot go on: {one_line(str(error), 300)}"}

    return call


@_while_on
def on_stop(event: Event, store: LoopStore, launch: Launch, loop: Loop) -> Reply:
    stamp, check, tasks = tree.stamp(launch.root), launch.anchor.check, event.get("background_tasks") or ()
    busy = any(field(task, "type") in _WORK for task in tasks)
    facts = Facts(time.time(), stamp, busy, store.passed(check, stamp) if check else True)
    # The `off` file is read after the tree, since reading the tree may take a while.
    after, demand = rules.at_stop(store.current(loop), facts)
    store.save(launch, after)
    if not after.waiting:
        store.note(loop, "report", str(event.get("last_assistant_message") or ""))
    if after.status != "on":
        store.note(after, after.status, after.why)
    if demand:
        return {"decision": "block", "reason": _demand_text(demand, after)}
    return None if after.status == "on" else {"systemMessage": _halted(after)}


@_while_on
def before_tool(event: Event, store: LoopStore, launch: Launch, loop: Loop) -> Reply:
    """Ends the turn of a loop that was switched off or ran out of time, and briefs the advisor."""
    if event.get("agent_id") and store.current(loop).status != "on":
        # Only the main agent's hook records the halt. Otherwise its own turn would continue.
        return deny("triflux: the loop has been stopped. Change nothing more, and report what you have done.")
    if not event.get("agent_id") and (halted := _record_halt(store, launch, loop)):
        # `continue` alone would let this one call through.
        return {"continue": False, "stopReason": halted, **deny(halted)}
    if field(event, "tool_input", "subagent_type") != ADVISOR:
        return None
    if not rules.expects_advice(loop):
        return deny("The advisor is not due. Finish the work, then end your turn: the loop will send you to it.")
    store.save(launch, rules.briefed(loop))
    # Nothing of the agent's own call is kept, so it cannot lead the advisor or pick a weaker model.
    call = {
        "subagent_type": ADVISOR,
        "description": f"{_ADVICE} {loop.round}",
        "prompt": _advisor_prompt(launch, loop, store.log()),
        "run_in_background": False,
    }
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": call}}


def allow_own_commands(event: Event) -> Reply:
    """The user has approved the check and is away, so a dialog for it would park the loop."""
    store, call = LoopStore(event["session_id"]), event.get("tool_input")
    status = store.current(found[1]).status if (found := store.load()) else None
    verbs = {"on": ("check", "log"), "done": ("log",)}.get(status or "", ())
    own = [f"{tfx_command()} loop {verb}{flag}" for verb in verbs for flag in ("", " --json")]
    if field(call, "command") not in own or field(call, "dangerouslyDisableSandbox"):
        return None
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}


def drop_late_advice(event: Event) -> Reply:
    """An advisor in the background outlives Esc and `off`, and its answer would set Claude to work again."""
    store, heading = LoopStore(event["session_id"]), str(event.get("prompt")).partition("<result>")[0]
    if not (heading.lstrip().startswith("<task-notification>") and _ADVICE in heading):
        return None
    if (found := store.load()) and store.current(found[1]).status == "on":
        return None
    return {"decision": "block", "reason": "triflux: the loop has stopped, so the advisor's answer was not passed on."}


@_while_on
def on_advice(event: Event, store: LoopStore, launch: Launch, loop: Loop) -> Reply:
    if event.get("agent_type") == ADVISOR and rules.expects_advice(loop):
        advice = str(event.get("last_assistant_message") or "")
        after = rules.advised(loop, advice)
        store.note(loop, "fault" if after == loop else "advice", advice)
        store.save(launch, after)
    return None


@_while_on
def on_start(_event: Event, store: LoopStore, launch: Launch, loop: Loop) -> Reply:
    """Repeat the instructions after a compaction, or when the session is resumed."""
    if store.current(loop).status != "on":
        return None
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": instructions(launch.anchor)}}


@_while_on
def on_prompt(_event: Event, store: LoopStore, launch: Launch, loop: Loop) -> Reply:
    """Record a halt that happened between turns, so that it does not end the turn that begins now."""
    if halted := _record_halt(store, launch, loop):
        order = f"{halted} Do no more of its work, unless the user asks."
        context = {"hookEventName": "UserPromptSubmit", "additionalContext": order}
        return {"systemMessage": halted, "hookSpecificOutput": context}
    store.save(launch, loop._replace(waiting=False, why=""))
    return None


@_while_on
def on_failure(event: Event, store: LoopStore, launch: Launch, loop: Loop) -> Reply:
    if not event.get("agent_id"):
        store.save(launch, loop._replace(why=f"the turn ended with {one_line(str(event.get('error')), 40)}"))
    return None


def _record_halt(store: LoopStore, launch: Launch, loop: Loop) -> str | None:
    loop = store.current(loop)
    if loop.status == "on":
        return None
    store.save(launch, loop)
    store.note(loop, loop.status, loop.why)
    return _halted(loop)


def _halted(loop: Loop) -> str:
    step = "`tfx loop log` has its rounds." if loop.status in rules.FINAL else "/tfx-loop on resumes it."
    return f"triflux: the loop is {loop.status}{loop.why and f': {loop.why}'}. {step}"


def wake_after_long_wait(event: dict[str, Any]) -> str:
    """The text to wake the agent with after a long wait for background shells, or "" if the wait ends sooner.

    This runs in the background beside the Stop hook. Without it, a shell that never ends, such as a server, would keep
    the loop waiting forever.
    """
    if not any(files.field(task, "type") == "shell" for task in event.get("background_tasks") or ()):
        return ""
    # Under `claude -p` it would run in the foreground, and keep the session from hearing that the shell has ended.
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk"):
        return ""
    store = LoopStore(event["session_id"])
    while True:
        time.sleep(_POLL_SECONDS)  # First, so that the Stop hook has time to record that the loop is waiting.
        with store.lock():
            if not (session_files.is_open(store.session) and (found := store.load())):
                return ""
            launch, loop = found[0], store.current(found[1])
            if loop.status != "on" or not loop.waiting:
                return ""
            if (waited := time.time() - files.modified(store.path(STATE))) > _MAX_WAIT_SECONDS:
                store.save(launch, loop._replace(waiting=False))
                return _wake_up_text(waited)


def instructions(anchor: Anchor) -> str:
    return (
        f"The triflux advisor loop is on. Work on the {anchor.kind} below. The user is away: decide for yourself, and "
        "ask nothing. When you think the work is done, say what you did and end your turn; an advisor then looks at "
        "it, once no background shell is left, so stop any server first. "
        f"Earlier rounds and their advice, if any: `{tfx_command()} loop log`.\n\n{_quoted(anchor)}"
    )


def _demand_text(what: Demand, loop: Loop) -> str:
    return {
        "advisor": f"Advisor loop, round {loop.round} of at most {loop.max_rounds}. Call the Agent tool now with "
        f'subagent_type "{ADVISOR}" and the prompt "Advise."; triflux briefs it. If it runs in the background, end '
        "your turn to wait. Act on its advice, or say why a point is wrong. Then say what you did and end your turn. "
        "If it has nothing left, change nothing.",
        "check": "The advisor has nothing left, but the check has not passed on these files. "
        f"Run `{tfx_command()} loop check` with the longest timeout. Fix what fails, then end your turn. "
        "Removing, skipping or weakening a test does not count.",
        "recap": f"The advisor loop has ended: {loop.why}. Run `{tfx_command()} loop log`, and recap each round "
        "for the user: what the advisor found, and what was done. "
        "Say whether a check passed, or there was none. Change nothing.",
    }[what]


def _wake_up_text(waited: float) -> str:
    return (
        f"The advisor loop has waited {time_span(waited)} for background shells. Stop each that hangs or will never "
        "end, such as a server. Leave those that are still at work. Then end your turn."
    )


def _advisor_prompt(launch: Launch, loop: Loop, log: list[dict[str, Any]]) -> str:
    history = "\n\n".join(f"[round {entry['round']}, {entry['event']}]\n{entry['text']}" for entry in log)
    cut = "(Earlier rounds are left out.)\n…" if len(history) > _HISTORY_CHARACTERS else ""
    return (
        f"Advise on round {loop.round} of the work in {launch.root}.\n\n{_quoted(launch.anchor)}\n\n"
        f"<log>\n{cut}{history[-_HISTORY_CHARACTERS:]}\n</log>"
    )


def _quoted(anchor: Anchor) -> str:
    check = f"\n\nIts check: {anchor.check}" if anchor.check else ""
    return f"<{anchor.kind}>\n{anchor.text}\n</{anchor.kind}>{check}"
