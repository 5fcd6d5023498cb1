"""A conversation between two sessions: each turn (a hop) sends one session the other's last answer."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tfx_plugin.config.files import require_sendable
from tfx_plugin.live import lifecycle, messages, records, sessions
from tfx_plugin.live.lifecycle import SessionSpec
from tfx_plugin.live.messages import WaitPolicy
from tfx_plugin.live.records import Exchange
from tfx_plugin.live.sessions import LiveSession
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Problem
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse

ROUNDS = 4
_FIRST_TURN = (
    "You and {other}, another coding agent, take turns on the topic below, for {rounds} round(s). Each is handed the "
    "other's final message. Check what {other} says rather than agree with it.\n\n<topic>\n{seed}\n</topic>"
)
_LAST_TURN = "This is the last turn. Say where things stand, and where you two still differ."


@dataclass(frozen=True)
class Conversation:
    status: str
    exit_reason: str
    hops_completed: int
    transcript_path: str
    status_path: str
    hops: list[Exchange]
    error: Problem | None = None


@contextlib.contextmanager
def open_sessions(
    sides: Sequence[LiveSession | SessionSpec], available: AvailableLanes, policy: WaitPolicy
) -> Iterator[list[LiveSession]]:
    """Yield the sessions. A side that is given as a SessionSpec is started here and stopped afterwards."""
    with contextlib.ExitStack() as stack:

        def started(spec: SessionSpec) -> LiveSession:
            name = f"peer-{spec.cli}-{records.new_id()[:4]}"
            stack.callback(_stop, name)
            return lifecycle.start(replace(spec, name=name), available, policy).session

        yield [side if isinstance(side, LiveSession) else started(side) for side in sides]


def relay(pair: Sequence[LiveSession], seed: str, rounds: int, policy: WaitPolicy) -> Iterator[Exchange]:
    """Yield each turn as it ends, and stop after one that has no answer. The timeout applies to each turn."""
    said = ""
    for number in range(2 * rounds):
        speaker, other = pair[number % 2], pair[1 - number % 2]
        parts = [
            _FIRST_TURN.format(other=other.name, rounds=rounds, seed=seed) if number < 2 else "",
            said,
            _LAST_TURN if number == 2 * rounds - 1 else "",
        ]
        policy.notify(f"round {number // 2 + 1} of {rounds}: {speaker.name}")
        message = messages.Message("\n\n".join(filter(None, parts)), other.name, request_id=records.new_id())
        yield (hop := _hop(speaker, message, policy))
        if not (said := hop.answer):
            return


def converse(
    sides: Sequence[LiveSession | SessionSpec], seed: str, rounds: int, available: AvailableLanes, policy: WaitPolicy
) -> Conversation:
    require_sendable(seed)
    if isinstance(sides[0], LiveSession) and sides[0] == sides[1]:
        raise Misuse("both sides are the same session", fix="name two different sessions")
    stem = os.path.join(records.folder("conversations"), f"{time.strftime('%Y%m%d-%H%M%S')}-{records.new_id()[:4]}")
    hops: list[Exchange] = []

    def save_progress(status: str, reason: str, error: Problem | None = None) -> Conversation:
        so_far = Conversation(status, reason, _completed(hops), f"{stem}.md", f"{stem}.json", hops, error)
        Path(so_far.transcript_path).write_text(transcript(seed, hops), encoding="utf-8", errors="replace")
        files.write_record(so_far.status_path, 1, asdict(so_far))
        return so_far

    try:
        with open_sessions(sides, available, policy) as pair:
            policy.notify(f"the transcript is {save_progress('running', '').transcript_path}")
            for hop in relay(pair, seed, rounds, policy):
                hops.append(hop)
                save_progress("running", "")
    except KeyboardInterrupt:
        return save_progress("aborted", "interrupted")
    if hops[-1].answer:
        return save_progress("complete", "rounds")
    return save_progress("partial" if _completed(hops) else "failed", failure_reason(hops[-1]), problem_of(hops[-1]))


def failure_reason(hop: Exchange) -> str:
    """One word that says why a turn has no answer."""
    return "waiting" if hop.waiting else {"answered": "empty", "delivered": "timeout"}.get(hop.status, hop.status)


def problem_of(hop: Exchange) -> Problem:
    return hop.error or Problem(
        f"{hop.session} ended its turn without an answer", "read the transcript, then start again"
    )


def transcript(seed: str, hops: Sequence[Exchange]) -> str:
    sections = (
        f"## Round {number // 2 + 1}: {hop.session} ({hop.model or hop.cli})\n\n"
        + (hop.answer or f"No answer: {problem_of(hop).message}")
        for number, hop in enumerate(hops)
    )
    return "\n\n".join([f"# Topic\n\n{seed}", *sections]) + "\n"


def _hop(speaker: LiveSession, message: messages.Message, policy: WaitPolicy) -> Exchange:
    """Run one turn. If the session shows a dialog, keep waiting for the user until the time is up."""
    deadline, was_waiting = policy.deadline(), False
    while True:
        hop = messages.ask(speaker, message, replace(policy, seconds=deadline - time.monotonic()))
        if not hop.waiting or time.monotonic() >= deadline:
            return hop
        if not was_waiting:
            policy.notify(f"{speaker.name} is waiting at a dialog: {speaker.how_to_answer}")
        was_waiting = True
        policy.pause(20)


def _completed(hops: Sequence[Exchange]) -> int:
    return sum(bool(hop.answer) for hop in hops)


def _stop(name: str) -> None:
    if record := records.load_session(name):
        lifecycle.stop(sessions.from_record(record))
