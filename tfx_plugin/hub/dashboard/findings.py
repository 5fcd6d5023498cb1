"""Findings by standing, and the user's word on them."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.history import State
from tfx_plugin.runs.records import RunRecord, from_json
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps import findings

_PER_GROUP = 100
_GROUPS = ("unanimous", "agreed", "disputed", "unfounded", "dismissed", "fixed")
_RULINGS: dict[str, State] = {"accept": "accepted", "dismiss": "dismissed"}


@dataclass(frozen=True)
class Card:
    finding: Finding
    root: str
    place: str
    """Names the repository in a URL, so that no request supplies a path."""
    run: str
    state: State | None
    """None for one that is not kept across reviews, and so cannot be ruled on."""


@dataclass(frozen=True)
class Group:
    name: str
    total: int
    cards: list[Card]


def everywhere() -> list[Group]:
    with Store() as store:
        return _grouped(card for root in _roots(store) for card in _cards(store, root))


def of_review(store: Store, record: RunRecord, report: Mapping[str, Any]) -> list[Group]:
    if record.flow != "review" or not report:
        return []
    root = Path(record.root)
    kept = {card.finding.id: card for card in _cards(store, root)}
    return _grouped(
        kept.get(finding.id) or Card(finding, record.root, _place(root), record.id, None)
        for finding in from_json(list[Finding], report["findings"])
    )


def rule(place: str, finding_id: str, verb: str) -> Finding:
    with Store() as store:
        root = next((root for root in _roots(store) if _place(root) == place), None)
    if root is None or verb not in _RULINGS:
        raise Misuse(f"cannot {verb} the finding '{finding_id}'", fix="`tfx findings list --all` shows the findings")
    return findings.rule(root, [finding_id], _RULINGS[verb])[0]


def _roots(store: Store) -> list[Path]:
    return [Path(os.fsdecode(root)) for root in store.query("SELECT DISTINCT root FROM findings")]


def _place(root: Path) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:12]


def _cards(store: Store, root: Path) -> list[Card]:
    place = _place(root)
    return [
        Card(findings.with_ruling(e), str(root), place, e.run, e.state) for e in findings.stored_entries(store, root)
    ]


def _grouped(cards: Iterable[Card]) -> list[Group]:
    groups: dict[str, list[Card]] = defaultdict(list)
    for card in sorted(cards, key=lambda card: (SEVERITIES.index(card.finding.severity), card.root, card.finding.id)):
        groups["fixed" if card.finding.history == "fixed" else card.finding.standing].append(card)
    return [Group(name, len(groups[name]), groups[name][:_PER_GROUP]) for name in _GROUPS if groups[name]]
