"""Who is doing what."""

from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.git.command import GitFailed
from tfx_plugin.live import asking, contacts, credit, desks, records
from tfx_plugin.live.contacts import Contact
from tfx_plugin.live.patience import Patience
from tfx_plugin.live.records import Desk, Exchange


@dataclass(frozen=True)
class Card:
    session: str
    cli: str
    id: str | None
    status: str
    cwd: str
    started_by_triflux: bool
    attach: str | None
    role: str | None
    model: str | None


@dataclass(frozen=True)
class Work:
    path: str
    branch: str
    base: str
    unmerged: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Row(Card):
    brief: str
    request: Exchange | None
    worktree: Work | None


def card(contact: Contact) -> Card:
    member = contact.member
    return Card(
        session=contact.name,
        cli=contact.cli,
        id=contact.session.id if contact.session else None,
        status=contact.status,
        cwd=contact.cwd,
        started_by_triflux=member is not None,
        attach=contact.attach,
        role=member.role if member else None,
        model=member.model if member else None,
    )


def rows() -> list[Row]:
    """The sessions that triflux started or has asked, in that order."""
    latest = records.latest_exchanges()
    asked = ((contact, contact.latest_of(latest)) for contact in contacts.every())
    return [_row(contact, request) for contact, request in asked if contact.member or request]


def _row(contact: Contact, request: Exchange | None) -> Row:
    member = contact.member
    return Row(
        **vars(card(contact)),
        brief=member.brief if member else "",
        request=request and asking.wait(request, Patience(0)),
        worktree=_work(member.desk) if member and member.desk else None,
    )


def _work(desk: Desk) -> Work:
    try:
        credit.note_worktree(Path(desk.path))
        return Work(desk.path, desk.branch, desks.common_base(desk), desks.unmerged(desk))
    except GitFailed:
        return Work(desk.path, desk.branch, desk.base, ["(its repository has moved)"])
