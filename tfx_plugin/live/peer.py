"""A conversation between two sessions: each hop hands one the other's last answer."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tfx_plugin.config.files import require_sendable
from tfx_plugin.live import asking, contacts, lifecycle, records
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.lifecycle import Wanted
from tfx_plugin.live.patience import Patience
from tfx_plugin.live.records import Exchange
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import Problem
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse

ROUNDS = 4
_OPENING = (
    "You and {other}, another coding agent, take turns on the topic below, for {rounds} round(s). Each is handed the "
    "other's final message. Check what {other} says rather than agree with it.\n\n<topic>\n{seed}\n</topic>"
)
_LAST_WORD = "This is the last turn. Say where things stand, and where you two still differ."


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
def seated(sides: Sequence[Contact | Wanted], available: AvailableLanes, patience: Patience) -> Iterator[list[Contact]]:
    """The sides, of which those that are only wanted are started, and stopped again."""
    with contextlib.ExitStack() as stack:

        def started(wanted: Wanted) -> Contact:
            name = f"peer-{wanted.cli}-{records.new_id()[:4]}"
            stack.callback(_stop, name)
            return lifecycle.start(replace(wanted, name=name), available, patience).contact

        yield [side if isinstance(side, Contact) else started(side) for side in sides]


def relay(pair: Sequence[Contact], seed: str, rounds: int, patience: Patience) -> Iterator[Exchange]:
    """Each hop as it ends, up to the first that has no answer. `patience` is for each."""
    said = ""
    for number in range(2 * rounds):
        speaker, other = pair[number % 2], pair[1 - number % 2]
        parts = [
            _OPENING.format(other=other.name, rounds=rounds, seed=seed) if number < 2 else "",
            said,
            _LAST_WORD if number == 2 * rounds - 1 else "",
        ]
        patience.tell(f"round {number // 2 + 1} of {rounds}: {speaker.name}")
        message = asking.Message("\n\n".join(filter(None, parts)), other.name, request_id=records.new_id())
        yield (hop := _hop(speaker, message, patience))
        if not (said := hop.answer):
            return


def converse(
    sides: Sequence[Contact | Wanted], seed: str, rounds: int, available: AvailableLanes, patience: Patience
) -> Conversation:
    require_sendable(seed)
    if isinstance(sides[0], Contact) and sides[0] == sides[1]:
        raise Misuse("both sides are the same session", fix="name two")
    stem = os.path.join(records.folder("conversations"), f"{time.strftime('%Y%m%d-%H%M%S')}-{records.new_id()[:4]}")
    hops: list[Exchange] = []

    def noted(status: str, reason: str, error: Problem | None = None) -> Conversation:
        so_far = Conversation(status, reason, _completed(hops), f"{stem}.md", f"{stem}.json", hops, error)
        Path(so_far.transcript_path).write_text(transcript(seed, hops), encoding="utf-8", errors="replace")
        files.write_record(so_far.status_path, 1, asdict(so_far))
        return so_far

    try:
        with seated(sides, available, patience) as pair:
            patience.tell(f"the transcript is {noted('running', '').transcript_path}")
            for hop in relay(pair, seed, rounds, patience):
                hops.append(hop)
                noted("running", "")
    except KeyboardInterrupt:
        return noted("aborted", "interrupted")
    if hops[-1].answer:
        return noted("complete", "rounds")
    return noted("partial" if _completed(hops) else "failed", shortfall(hops[-1]), problem_of(hops[-1]))


def shortfall(hop: Exchange) -> str:
    """In a word, why a hop has no answer."""
    return "waiting" if hop.waiting else {"answered": "empty", "delivered": "timeout"}.get(hop.status, hop.status)


def problem_of(hop: Exchange) -> Problem:
    return hop.error or Problem(f"{hop.session} ended its turn without a word", "read the transcript, and start anew")


def transcript(seed: str, hops: Sequence[Exchange]) -> str:
    sections = (
        f"## Round {number // 2 + 1}: {hop.session} ({hop.model or hop.cli})\n\n"
        + (hop.answer or f"No answer: {problem_of(hop).message}")
        for number, hop in enumerate(hops)
    )
    return "\n\n".join([f"# Topic\n\n{seed}", *sections]) + "\n"


def _hop(speaker: Contact, message: asking.Message, patience: Patience) -> Exchange:
    """It outlasts a dialog, for as long as the patience does."""
    deadline, was_waiting = patience.deadline(), False
    while True:
        hop = asking.ask(speaker, message, replace(patience, seconds=deadline - time.monotonic()))
        if not hop.waiting or time.monotonic() >= deadline:
            return hop
        if not was_waiting:
            patience.tell(f"{speaker.name} is waiting at a dialog: {speaker.how_to_answer}")
        was_waiting = True
        patience.pause(20)


def _completed(hops: Sequence[Exchange]) -> int:
    return sum(bool(hop.answer) for hop in hops)


def _stop(name: str) -> None:
    if member := records.member(name):
        lifecycle.stop(contacts.of_member(member))
