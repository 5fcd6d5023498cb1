"""The hooks of a session that has a loop. Each saves before it answers, so one that cannot save blocks nothing."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from typing import Any, Optional

from tfx_plugin.hooks.loop import rules, tree, wording
from tfx_plugin.hooks.loop.rules import Facts, Loop
from tfx_plugin.hooks.loop.store import STATE, Launch, Store
from tfx_plugin.hooks.tool_call import deny
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.files import field
from tfx_plugin.state.text import one_line

Event = dict[str, Any]
Reply = Optional[dict[str, Any]]
# A monitor never ends, so waiting for one would silence the loop for good.
_WORK = ("subagent", "workflow", "shell")


def _while_on(handler: Callable[[Event, Store, Launch, Loop], Reply]) -> Callable[[Event], Reply]:
    @functools.wraps(handler)
    def call(event: Event) -> Reply:
        store = Store(event["session_id"])
        try:
            with store.lock():
                if found := store.load():
                    return handler(event, store, *found) if found[1].status == "on" else None
                os.replace(store.path(STATE), store.path(f"{STATE}.damaged"))
                return {"systemMessage": "triflux: the loop has stopped, since its state is damaged. Launch it anew."}
        except (OSError, TfxError) as error:
            return {"systemMessage": f"triflux: the loop cannot go on: {one_line(str(error), 300)}"}

    return call


@_while_on
def on_stop(event: Event, store: Store, launch: Launch, loop: Loop) -> Reply:
    stamp, check, tasks = tree.stamp(launch.root), launch.anchor.check, event.get("background_tasks") or ()
    busy = any(field(task, "type") in _WORK for task in tasks)
    facts = Facts(time.time(), stamp, busy, store.passed(check, stamp) if check else True)
    # The switch is read after the tree, which may have taken a while.
    after, demand = rules.at_stop(store.present(loop), facts)
    store.save(launch, after)
    if not after.waiting:
        store.note(loop, "report", str(event.get("last_assistant_message") or ""))
    if after.status != "on":
        store.note(after, after.status, after.why)
    if demand:
        return {"decision": "block", "reason": wording.demand(demand, after)}
    return None if after.status == "on" else {"systemMessage": _halted(after)}


@_while_on
def before_tool(event: Event, store: Store, launch: Launch, loop: Loop) -> Reply:
    """Ends the turn of a loop that was switched off or ran out of time, and briefs the advisor."""
    if event.get("agent_id") and store.present(loop).status != "on":
        # The halt is left for the main agent to take in, or its own turn would go on.
        return deny("triflux: the loop has been stopped. Change nothing more, and report what you have done.")
    if not event.get("agent_id") and (halted := _take_in_halt(store, launch, loop)):
        # `continue` alone would let this one call through.
        return {"continue": False, "stopReason": halted, **deny(halted)}
    if field(event, "tool_input", "subagent_type") != wording.ADVISOR:
        return None
    if not rules.expects_advice(loop):
        return deny("The advisor is not due. Finish the work, then end your turn: the loop will send you to it.")
    store.save(launch, rules.briefed(loop))
    # Nothing of the agent's own call is kept, so it cannot lead the advisor or pick a weaker model.
    call = {
        "subagent_type": wording.ADVISOR,
        "description": f"Advise on round {loop.round}",
        "prompt": wording.brief(launch, loop, store.log()),
        "run_in_background": False,
    }
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": call}}


@_while_on
def on_advice(event: Event, store: Store, launch: Launch, loop: Loop) -> Reply:
    if event.get("agent_type") == wording.ADVISOR and rules.expects_advice(loop):
        advice = str(event.get("last_assistant_message") or "")
        after = rules.advised(loop, advice)
        store.note(loop, "fault" if after == loop else "advice", advice)
        store.save(launch, after)
    return None


@_while_on
def on_start(_event: Event, store: Store, launch: Launch, loop: Loop) -> Reply:
    """After a compaction, or when the session is resumed."""
    if store.present(loop).status != "on":
        return None
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": wording.orders(launch.anchor)}}


@_while_on
def on_prompt(_event: Event, store: Store, launch: Launch, loop: Loop) -> Reply:
    """A halt that came between turns must not end the turn that begins now."""
    if halted := _take_in_halt(store, launch, loop):
        order = f"{halted} Do no more of its work, unless the user asks."
        context = {"hookEventName": "UserPromptSubmit", "additionalContext": order}
        return {"systemMessage": halted, "hookSpecificOutput": context}
    store.save(launch, loop._replace(waiting=False, why=""))
    return None


@_while_on
def on_failure(event: Event, store: Store, launch: Launch, loop: Loop) -> Reply:
    if not event.get("agent_id"):
        store.save(launch, loop._replace(why=f"the turn ended with {one_line(str(event.get('error')), 40)}"))
    return None


def _take_in_halt(store: Store, launch: Launch, loop: Loop) -> str | None:
    loop = store.present(loop)
    if loop.status == "on":
        return None
    store.save(launch, loop)
    store.note(loop, loop.status, loop.why)
    return _halted(loop)


def _halted(loop: Loop) -> str:
    step = "`tfx loop log` has its rounds." if loop.status in rules.FINAL else "/tfx-loop on wakes it."
    return f"triflux: the loop is {loop.status}{loop.why and f': {loop.why}'}. {step}"
