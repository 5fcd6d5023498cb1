"""Live sessions and their answers, as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tfx_plugin.cli.output import Output, style
from tfx_plugin.cli.views import rows
from tfx_plugin.live import board as boards
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.records import Exchange
from tfx_plugin.runs.records import Problem
from tfx_plugin.state.errors import StillRunning
from tfx_plugin.state.text import one_line, printable, some_of

if TYPE_CHECKING:
    from tfx_plugin.live.lifecycle import Started
    from tfx_plugin.live.peer import Conversation

_COLOURS = {
    **dict.fromkeys(("idle", "answered", "complete"), "green"),
    **dict.fromkeys(("busy", "starting", "delivered"), "cyan"),
    **dict.fromkeys(("waiting", "unknown", "partial"), "yellow"),
    **dict.fromkeys(("unsent", "failed", "aborted"), "red"),
}
_NONE_OPEN = "No session is open. Start one with: tfx live start --cli codex"


def started(result: "Started") -> Output:
    contact, briefing, card = result.contact, result.briefing, boards.card(result.contact)
    error = briefing.error if briefing else None
    if contact.status in ("waiting", "starting"):
        fix = f"{contact.how_to_answer}; then run this again with `-s {contact.name}`"
        error = Problem(f"{contact.name} is waiting for you", fix)
    details = [("folder", card.cwd), ("attach", card.attach or "")]
    if briefing and not error:
        details.append(("next", f"tfx live wait -s {contact.name}"))
    fields = {**vars(card), "request": briefing, "notices": result.notices, "error": error}
    text = f"{_headline(card)}\n{rows([*details, *_remarks(result.notices, error)])}"
    return Output(fields, text, StillRunning.exit_code if error else 0)


def stopped(name: str, notices: list[str]) -> Output:
    text = f"{printable(name)} has ended\n{rows(list(_remarks(notices, None)))}".rstrip()
    return Output({"session": name, "status": "ended", "notices": notices}, text)


def exchange(sent: Exchange) -> Output:
    facts = " · ".join(filter(None, [sent.session, sent.model, sent.transport, f"request {sent.request_id}"]))
    headline = f"{_status(sent.status)}  {style(facts, dim=True)}"
    answer = [printable(sent.answer.strip()), ""] if sent.answer else []
    text = "\n".join([*answer, headline, rows(list(_remarks(sent.notices, sent.error)))]).rstrip()
    return Output(sent, text, 0 if not sent.error else StillRunning.exit_code if sent.is_pending else 1)


def listing(found: Sequence[Contact]) -> Output:
    cards = [boards.card(contact) for contact in found]
    text = "\n".join(f"{_headline(card)}\n{rows([('id', card.id or '-'), ('folder', card.cwd)])}" for card in cards)
    return Output({"sessions": cards}, text or _NONE_OPEN)


def board() -> Output:
    found = boards.rows()
    text = "\n".join(f"{_headline(row)}\n{rows(list(_doings(row)))}" for row in found)
    return Output({"sessions": found}, text or "triflux has started or asked no open session; see `tfx live --help`.")


def conversation(held: "Conversation") -> Output:
    turns = (f"{style(hop.session, bold=True)}\n{printable(hop.answer.strip())}\n" for hop in held.hops if hop.answer)
    notices = [notice for hop in held.hops for notice in hop.notices]
    details = rows([("saved", held.transcript_path), *_remarks(notices, held.error)])
    text = "\n".join([*turns, f"{_status(held.status)}  {style(f'{held.hops_completed} turns', dim=True)}", details])
    return Output(held, text, {"complete": 0, "partial": 3}.get(held.status, 1))


def _doings(row: boards.Row) -> Iterator[tuple[str, str]]:
    if row.brief:
        yield "brief", one_line(row.brief, 100)
    if request := row.request:
        yield "asked", f"{request.title} ({request.status})"
        if request.answer:
            yield "said", one_line(request.answer, 200)
        if request.status == "failed" and request.error:
            yield "error", request.error.message
    yield "folder", row.cwd
    if row.worktree:
        yield "unmerged", some_of(row.worktree.unmerged) or "nothing"
    if row.attach:
        yield "attach", row.attach


def _headline(card: boards.Card) -> str:
    facts = [card.cli, card.role, card.model, None if card.started_by_triflux else "yours"]
    name = style(one_line(card.session, 60), bold=True)
    return f"{name}  {_status(card.status)}  {style(' · '.join(filter(None, facts)), dim=True)}"


def _status(word: str) -> str:
    return style(word, _COLOURS.get(word), bold=True)


def _remarks(notices: Sequence[str], error: Problem | None) -> Iterator[tuple[str, str]]:
    yield from (("note", notice) for notice in notices)
    if error:
        yield from (("error", error.message), ("fix", error.fix))
