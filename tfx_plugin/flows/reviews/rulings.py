"""The user's word on findings."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.history import Entry, State
from tfx_plugin.git.command import find_root
from tfx_plugin.runs import ledger
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse

_WAS_REAL = {"accepted": True, "dismissed": False}


def listing(cwd: Path, *, everything: bool) -> tuple[list[Finding], dict[str, float]]:
    """This repository's findings, ranked, and the lanes' weights."""
    with Store() as store:
        entries, weights = ledger.entries(store, find_root(cwd)), ledger.weights(store)
    findings = [shown(entry) for entry in entries]
    return voting.rank([finding for finding in findings if everything or voting.is_open(finding)], weights), weights


def rule(cwd: Path, ids: Sequence[str], state: State) -> list[Finding]:
    root = find_root(cwd)
    with Store() as store:
        entries = ledger.entries(store, root)
        chosen = [_find(entries, name) for name in ids]
        ruled = [dataclasses.replace(e, state=state, was_real=_WAS_REAL.get(state, e.was_real)) for e in chosen]
        for entry in ruled:
            ledger.save(store, root, entry)
    return [shown(entry) for entry in ruled]


def shown(entry: Entry) -> Finding:
    finding = entry.finding
    match entry.state:
        case "dismissed":
            return dataclasses.replace(finding, standing="dismissed", notes=["you dismissed it"])
        case "fixed":
            return dataclasses.replace(finding, history="fixed")
        case "accepted":
            standing = finding.standing if voting.is_open(finding) else "agreed" if finding.votes > 1 else "disputed"
            return dataclasses.replace(finding, standing=standing, notes=["you accepted it"])
    return finding


def _find(entries: Sequence[Entry], name: str) -> Entry:
    fitting = [entry for entry in entries if name and entry.finding.id.startswith(name.lower())]
    exact = [entry for entry in fitting if entry.finding.id == name.lower()]
    if len(exact or fitting) != 1:
        message = f"'{name}' fits several findings" if fitting else f"there is no finding '{name}' in this repository"
        raise Misuse(message, fix="`tfx findings list --all` shows their ids")
    return (exact or fitting)[0]
