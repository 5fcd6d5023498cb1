"""A repository's stored findings, and the user's rulings on them. `tfx gc` keeps them, so no dismissal is lost."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.consensus import history, voting
from tfx_plugin.consensus.findings import DISMISSED_BY_USER, Finding, Standing
from tfx_plugin.consensus.history import Entry, State
from tfx_plugin.git.command import find_root
from tfx_plugin.runs.fixed_findings import is_taken_back
from tfx_plugin.runs.records import decode, encode
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse

_WAS_REAL = {"accepted": True, "dismissed": False}


def stored_entries(store: Store, root: Path) -> list[Entry]:
    rows = store.query("SELECT record FROM findings WHERE root = ? ORDER BY rowid", os.fsencode(root))
    return [_reopened_if_undone(store, decode(Entry, row)) for row in rows]


def _reopened_if_undone(store: Store, entry: Entry) -> Entry:
    is_undone = entry.fixed_by and is_taken_back(store, entry.fixed_by)
    return dataclasses.replace(entry, state="open", fixed_by=None) if is_undone else entry


def named_entries(store: Store, root: Path, ids: Sequence[str]) -> list[Entry]:
    entries = stored_entries(store, root)
    return list({entry.finding.id: entry for entry in (_find(entries, name) for name in ids)}.values())


def save_reproductions(store: Store, root: Path, findings: Sequence[Finding]) -> None:
    tried = {finding.id: finding.reproduction for finding in findings if finding.reproduction}
    for entry in named_entries(store, root, list(tried)):
        finding = dataclasses.replace(entry.finding, reproduction=tried[entry.finding.id])
        save_entry(store, root, dataclasses.replace(entry, finding=finding))


def save_retests(store: Store, root: Path, findings: Sequence[Finding]) -> None:
    """For findings whose test has run again, which decides whether they are open."""
    save_reproductions(store, root, findings)
    for finding, entry in zip(findings, named_entries(store, root, [f.id for f in findings]), strict=True):
        if entry.state != "dismissed" and (finding.history == "fixed") != (entry.state == "fixed"):
            save_entry(store, root, dataclasses.replace(entry, state="open" if entry.state == "fixed" else "fixed"))


def close_as_fixed(store: Store, root: Path, ids: Sequence[str], run_id: str) -> None:
    for entry in named_entries(store, root, ids):
        save_entry(store, root, dataclasses.replace(entry, state="fixed", was_real=True, fixed_by=run_id))


def save_entry(store: Store, root: Path, entry: Entry) -> None:
    store.query("INSERT OR REPLACE INTO findings VALUES (?, ?, ?)", os.fsencode(root), entry.finding.id, encode(entry))


def lane_weights(store: Store) -> dict[str, float]:
    """A lane is the same in every repository, so all of them count."""
    rows = store.query("SELECT record FROM findings WHERE json_extract(record, '$.was_real') IS NOT NULL")
    return history.weights(decode(Entry, row) for row in rows)


def ranked_findings(cwd: Path, *, everything: bool) -> tuple[list[Finding], dict[str, float]]:
    """This repository's findings, ranked, and the lanes' weights."""
    with Store() as store:
        entries, weights = stored_entries(store, find_root(cwd)), lane_weights(store)
    findings = [with_ruling(e) for e in entries if everything or not e.branch.startswith(history.PULL_REQUEST)]
    return voting.rank([finding for finding in findings if everything or voting.is_open(finding)], weights), weights


def record_ruling(cwd: Path, ids: Sequence[str], state: State) -> list[Finding]:
    """The state `open` takes a ruling back."""
    return record_ruling_in(find_root(cwd), ids, state)


def record_ruling_in(root: Path, ids: Sequence[str], state: State) -> list[Finding]:
    """For the findings stored under exactly this root, which need not exist any more."""
    with Store() as store:
        entries = stored_entries(store, root)
        ruled = [_ruled(_find(entries, name), state) for name in ids]
        for entry in ruled:
            save_entry(store, root, entry)
    return [with_ruling(entry) for entry in ruled]


def _ruled(entry: Entry, state: State) -> Entry:
    entry = dataclasses.replace(entry, fixed_by=None)
    if state != "open":
        return dataclasses.replace(entry, state=state, was_real=_WAS_REAL.get(state, entry.was_real))
    finding = entry.finding
    # A review that raises a dismissed finding again stores it as dismissed.
    if finding.standing == "dismissed" and any(note.startswith(DISMISSED_BY_USER) for note in finding.notes):
        finding = dataclasses.replace(finding, standing=_standing_by_votes(finding), notes=[])
    was_real = None if entry.state in _WAS_REAL else entry.was_real
    return dataclasses.replace(entry, finding=finding, state=state, was_real=was_real)


def _standing_by_votes(finding: Finding) -> Standing:
    return "agreed" if finding.votes > 1 else "disputed"


def with_ruling(entry: Entry) -> Finding:
    finding = entry.finding
    match entry.state:
        case "dismissed":
            return dataclasses.replace(finding, standing="dismissed", notes=[DISMISSED_BY_USER])
        case "fixed":
            return dataclasses.replace(finding, history="fixed")
        case "accepted":
            standing = finding.standing if voting.is_open(finding) else _standing_by_votes(finding)
            return dataclasses.replace(finding, standing=standing, notes=["you accepted it"])
    return finding


def _find(entries: Sequence[Entry], name: str) -> Entry:
    fitting = [entry for entry in entries if name and entry.finding.id.startswith(name.lower())]
    exact = [entry for entry in fitting if entry.finding.id == name.lower()]
    if len(exact or fitting) != 1:
        message = (
            f"'{name}' matches several findings" if fitting else f"there is no finding '{name}' in this repository"
        )
        raise Misuse(message, fix="`tfx findings list --all` shows their ids")
    return (exact or fitting)[0]
