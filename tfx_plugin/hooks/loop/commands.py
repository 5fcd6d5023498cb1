"""`/tfx-loop launch`, `approve`, `on` and `off`. Only the user can trigger these; a model cannot."""

from __future__ import annotations

import os
import time
from typing import Any

from tfx_plugin.hooks import session_files
from tfx_plugin.hooks.loop import anchor, rules, tree, turns
from tfx_plugin.hooks.loop.rules import Loop
from tfx_plugin.hooks.loop.store import CHECK, OFF, OFFER, Launch, LoopStore, all_summaries
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import one_line, printable, time_span

_FOR_THE_MODEL = ("", "status", "log", "define-mission", "define-purpose")


def on_command(event: dict[str, Any]) -> dict[str, Any] | None:
    verb, rest, *_ = [*str(event.get("command_args") or "").strip().split(maxsplit=1), "", ""]
    verb = verb.lower()
    if verb in _FOR_THE_MODEL:
        return None
    try:
        if verb not in _VERBS or (rest and verb in ("approve", "on")):
            fix = "type launch [FILE or a sentence], off, on, status, log, define-mission or define-purpose"
            raise Misuse("/tfx-loop does not know those words, and has done nothing", fix=fix)
        store = LoopStore(event["session_id"])
        with store.lock():
            return _VERBS[verb](store, event, rest)
    except TfxError as error:
        return _reply_without_model(f"{error.message}.\nFix: {error.fix}.")
    except OSError as error:
        return _reply_without_model(f"/tfx-loop {verb} failed: {error}")


def _launch(store: LoopStore, event: dict[str, Any], words: str) -> dict[str, Any]:
    files.discard(store.path(OFFER))
    if (found := store.load()) and store.current(found[1]).status in rules.LIVE:
        raise Misuse("this session already has a loop", fix="resume it with /tfx-loop on, or type /tfx-loop off first")
    root = tree.root_of(event["cwd"])
    launch = Launch(_anchor(words, event["cwd"], root), root, str(event.get("transcript_path")))
    if not launch.anchor.check or _was_approved(launch):
        return _start(store, event, launch)
    store.offer(launch)
    return _reply_without_model(
        f"this anchor has a check, which will run in a sandbox in {root}:\n\n    {launch.anchor.check}\n\n"
        "Type /tfx-loop approve to allow it and start the loop."
    )


def _anchor(words: str, cwd: str, root: str) -> anchor.Anchor:
    """A mistyped file name must not become the goal of three days' work."""
    name = os.path.expanduser(words.removeprefix("@").strip("\"'"))
    path = os.path.join(cwd, name) if name else os.path.join(root, anchor.DEFAULT_NAME)
    parts = name.split()
    starts_with_file = words.startswith("@") or (bool(parts) and parts[0].lower().endswith(".md"))
    is_spaced_name = name.lower().endswith((".md", ".txt")) and len(parts) <= 2
    if len(parts) < 2 or starts_with_file or is_spaced_name or os.path.lexists(path):
        return anchor.read(path)
    return anchor.parse(words)


def _was_approved(launch: Launch) -> bool:
    earlier = {(found.launch.root, found.launch.anchor.check) for found in all_summaries()}
    return (launch.root, launch.anchor.check) in earlier


def _approve(store: LoopStore, event: dict[str, Any], _: str) -> dict[str, Any]:
    if not (launch := store.offered()):
        raise Misuse("no check is waiting for approval", fix="type /tfx-loop launch [FILE] first")
    os.remove(store.path(OFFER))
    return _start(store, event, launch)


def _start(store: LoopStore, event: dict[str, Any], launch: Launch) -> dict[str, Any]:
    files.discard(store.path(CHECK))
    session_files.discard_loop_copies(store.folder)
    if launch.anchor.check:
        tree.save_start(launch.root, store.path(session_files.LOOP_START))
    loop = Loop(launch.anchor.rounds, time.time() + launch.anchor.hours * 3600)
    return _activate(store, event, launch, loop, "launch")


def _on(store: LoopStore, event: dict[str, Any], _: str) -> dict[str, Any]:
    launch, loop = _existing(store)
    loop = rules.resumed(loop, time.time())
    if loop.status != "on":
        raise Misuse(
            f"this loop has ended and cannot be resumed: {loop.why}", fix="start a new one with /tfx-loop launch"
        )
    files.discard(store.path(OFFER))
    return _activate(store, event, launch, loop, "on")


def _off(store: LoopStore, _event: dict[str, Any], _rest: str) -> dict[str, Any]:
    files.discard(store.path(OFFER))
    launch, loop = _existing(store)
    if loop.status not in rules.LIVE:
        return _reply_without_model(f"the loop is {loop.status} already.")
    store.switch_off()
    store.save(launch, rules.switched_off(loop))
    store.note(loop, "off", "")
    return _reply_without_model("the loop is off. /tfx-loop on resumes it.")


def _existing(store: LoopStore) -> tuple[Launch, Loop]:
    if not (found := store.load()):
        raise Misuse("this session has no loop", fix="`tfx loop status` lists those of other sessions")
    return found


def _activate(store: LoopStore, event: dict[str, Any], launch: Launch, loop: Loop, how: str) -> dict[str, Any]:
    title = one_line(launch.anchor.title, 80)
    lines = [
        f"triflux: the loop is on for at most {loop.max_rounds - loop.round} rounds and "
        f"{time_span(loop.deadline - time.time() + 1)}: {title}",
        f"Its check: {launch.anchor.check or 'none, so the advisor alone decides when it is done'}",
        "To stop it: `tfx loop off` in any terminal, or Esc and then /tfx-loop off.",
        *_settings_warnings(os.environ.get("CLAUDE_PROJECT_DIR") or launch.root, event.get("permission_mode")),
    ]
    context = {"hookEventName": "UserPromptExpansion", "additionalContext": turns.instructions(launch.anchor)}
    store.note(loop, how, title)
    files.discard(store.path(OFF))
    store.save(launch, loop)
    return {"systemMessage": "\n".join(lines), "hookSpecificOutput": context}


def _reply_without_model(text: str) -> dict[str, Any]:
    """Show the text and block the prompt. This costs no request, so it works at a usage limit too."""
    return {"decision": "block", "reason": printable(f"triflux: {text}")}


_VERBS = {"launch": _launch, "approve": _approve, "on": _on, "off": _off}


def _settings_warnings(project: str, permission_mode: object) -> list[str]:
    settings = {}
    for path in (
        paths.claude_json(),
        os.path.join(paths.claude_dir(), "settings.json"),
        os.path.join(project, ".claude", "settings.json"),
        os.path.join(project, ".claude", "settings.local.json"),
    ):
        settings.update(files.read_json(path))
    found = []
    if settings.get("autoCompactEnabled") is False or _is_set("DISABLE_AUTO_COMPACT") or _is_set("DISABLE_COMPACT"):
        found.append("Auto-compact is off, so a full context will halt the loop. Turn it on in /config.")
    if settings.get("askUserQuestionTimeout") in (None, "never"):
        found.append("askUserQuestionTimeout is not set, so one question can stall the loop. Set it in /config.")
    if permission_mode in ("default", "plan", "acceptEdits"):
        found.append("In this permission mode, a command that you have not allowed waits for you.")
    return found


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")
