"""Findings as cards, grouped by their standing, and the user's rulings on them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import SEVERITIES, Finding
from tfx_plugin.consensus.history import State
from tfx_plugin.hub.dashboard.search import repository_key
from tfx_plugin.runs.records import RunRecord, from_json
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps import findings

_PER_GROUP = 100
_GROUPS = ("reproduced", "unanimous", "agreed", "one_reviewer", "disputed", "unfounded", "dismissed", "fixed")
_STATE_BY_VERB: dict[str, State] = {"accept": "accepted", "dismiss": "dismissed", "reopen": "open"}


@dataclass(frozen=True)
class Card:
    finding: Finding
    root: str
    place: str
    """The root's `repository_key`."""
    run: str
    state: State | None
    """None for a finding that is not kept across reviews, which cannot be accepted or dismissed."""


@dataclass(frozen=True)
class Group:
    name: str
    total: int
    cards: list[Card]


def of_repositories(place: str) -> list[Group]:
    """Of all, if `place` is empty."""
    with Store() as store:
        roots = [root for key, root in _roots(store).items() if place in ("", key)]
        return _grouped(card for root in roots for card in _cards(store, root))


def of_review(store: Store, record: RunRecord, report: Mapping[str, Any]) -> list[Group]:
    if record.flow != "review" or not report:
        return []
    kept = {card.finding.id: card for card in _cards(store, record.root)}
    return _grouped(
        kept.get(finding.id) or Card(finding, record.root, repository_key(record.root), record.id, None)
        for finding in from_json(list[Finding], report["findings"])
    )


def rule(place: str, finding_id: str, verb: str) -> Finding:
    with Store() as store:
        root = _roots(store).get(place)
    if root is None or verb not in _STATE_BY_VERB:
        raise Misuse(f"cannot {verb} the finding '{finding_id}'", fix="`tfx findings list --all` shows the findings")
    return findings.record_ruling_in(Path(root), [finding_id], _STATE_BY_VERB[verb])[0]


def _roots(store: Store) -> dict[str, str]:
    return {repository_key(root): root for root in map(os.fsdecode, store.query("SELECT DISTINCT root FROM findings"))}


def _cards(store: Store, root: str) -> list[Card]:
    place, entries = repository_key(root), findings.stored_entries(store, Path(root))
    return [Card(findings.with_ruling(entry), root, place, entry.run, entry.state) for entry in entries]


def _grouped(cards: Iterable[Card]) -> list[Group]:
    groups: dict[str, list[Card]] = defaultdict(list)
    for card in sorted(cards, key=lambda card: (SEVERITIES.index(card.finding.severity), card.root, card.finding.id)):
        groups[voting.group_of(card.finding)].append(card)
    return [Group(name, len(groups[name]), groups[name][:_PER_GROUP]) for name in _GROUPS if name in groups]
