"""A review set beside the repository's earlier ones, and remembered for the next."""

import dataclasses
import hashlib
from collections.abc import Sequence

from tfx_plugin.consensus import evidence, history, voting
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.history import Entry
from tfx_plugin.flows.inquiry import Inquiry
from tfx_plugin.git.command import git
from tfx_plugin.runs import ledger


class Recall:
    def __init__(self, inquiry: Inquiry, files: Sequence[str], *, is_current: bool) -> None:
        """`is_current` is false for an old commit, whose code says nothing about what is open today."""
        self._inquiry, self._files, self._is_current = inquiry, set(files), is_current
        self._run = run = inquiry.council.crew.run
        self._branch = git(run.root, "branch", "--show-current").decode(errors="replace").strip()
        self._entries = {entry.finding.id: entry for entry in ledger.entries(run.store, run.root)}
        self._were_disputed: set[str] = set()

    def recognise(self, findings: Sequence[Finding]) -> list[Finding]:
        founded = [finding for finding in findings if finding.standing != "unfounded"]
        known = history.recognise(founded, list(self._entries.values()))
        self._were_disputed = {finding.id for finding in known if finding.standing == "disputed"}
        return [*map(self._new_if_ours, known), *(f for f in findings if f.standing == "unfounded")]

    def complete(self, findings: Sequence[Finding]) -> list[Finding]:
        """Add what has become of the open findings that nobody raised again, and remember it all."""
        run, raised = self._run, {finding.id for finding in findings}
        # Read again, since the user may have ruled on one while the lanes were at work.
        self._entries = {entry.finding.id: entry for entry in ledger.entries(run.store, run.root)}
        earlier = []
        for entry in self._entries.values():
            if entry.finding.id not in raised and (finding := self._follow_up(entry)):
                earlier.append(finding)
                if finding.history == "fixed":
                    ledger.save(run.store, run.root, dataclasses.replace(entry, state="fixed"))
        for finding in findings:
            if finding.standing != "unfounded":
                ledger.save(run.store, run.root, self._entry(finding))
        return voting.rank([*findings, *earlier], self._inquiry.weights)

    def _new_if_ours(self, finding: Finding) -> Finding:
        """A resumed run meets the findings that it saved itself."""
        is_ours = finding.history == "open" and self._entries[finding.id].run == self._run.id
        return dataclasses.replace(finding, history="new") if is_ours else finding

    def _follow_up(self, entry: Entry) -> Finding | None:
        file, quote = entry.finding.file, entry.finding.quote
        if not (self._is_current and entry.is_open and entry.branch == self._branch and voting.stands(entry.finding)):
            return None
        if not file:
            return None
        has_changed = self._content(file) != entry.content
        is_gone = (
            has_changed and bool(quote) and not evidence.find_quote(str(quote), self._inquiry.code(file).text or "")
        )
        was_reviewed = file in self._files and not (has_changed and self._inquiry.council.absent)
        return history.follow_up(entry, quote_is_gone=is_gone, file_changed=has_changed, was_reviewed=was_reviewed)

    def _entry(self, finding: Finding) -> Entry:
        entry = Entry(finding, self._run.id, self._branch, self._content(finding.file))
        old = self._entries.get(finding.id)
        if old and old.state != "fixed":
            entry = dataclasses.replace(entry, run=old.run, state=old.state, was_real=old.was_real)
        if entry.state == "open" and finding.id in self._were_disputed and finding.standing != "disputed":
            return dataclasses.replace(entry, was_real=finding.standing != "dismissed")
        return entry

    def _content(self, file: str | None) -> str:
        text = self._inquiry.code(file).text if file else None
        return hashlib.sha256((text or "").encode()).hexdigest()[:16]
