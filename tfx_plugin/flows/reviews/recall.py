"""A review set beside the repository's earlier ones, and remembered for the next."""

import dataclasses
import hashlib
from collections.abc import Sequence

from tfx_plugin.consensus import evidence, history, voting
from tfx_plugin.consensus.evidence import Code
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.history import Entry
from tfx_plugin.flows.reviews.rulings import shown
from tfx_plugin.flows.voices.inquiry import Inquiry
from tfx_plugin.git.command import git
from tfx_plugin.runs import ledger


class Recall:
    def __init__(self, inquiry: Inquiry, files: Sequence[str], *, is_current: bool) -> None:
        """`is_current` is false for an old commit, whose code says nothing about what is open today."""
        self._inquiry, self._files, self._is_current = inquiry, set(files), is_current
        self._run = run = inquiry.council.crew.run
        self._branch = git(run.root, "branch", "--show-current").decode(errors="replace").strip()
        self._entries = self._read()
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
        self._entries = self._read()
        outcome = []
        for entry in self._entries.values():
            if entry.finding.id not in raised and (finding := self._follow_up(entry)):
                outcome.append(finding)
                state = "fixed" if finding.history == "fixed" else entry.state
                ledger.save(run.store, run.root, dataclasses.replace(entry, state=state))
        for finding in findings:
            if finding.standing == "unfounded":
                outcome.append(finding)
            else:
                ledger.save(run.store, run.root, entry := self._entry(finding))
                outcome.append(shown(entry))
        return voting.rank(outcome, self._inquiry.weights)

    def _read(self) -> dict[str, Entry]:
        return {entry.finding.id: self._moved(entry) for entry in ledger.entries(self._run.store, self._run.root)}

    def _moved(self, entry: Entry) -> Entry:
        """A finding whose file is gone follows its quote into the one file of the change that has it."""
        finding = entry.finding
        if entry.state == "fixed" or entry.branch != self._branch or not (entry.had_quote and finding.file):
            return entry
        if self._inquiry.code(finding.file).text is not None:
            return entry
        moves = [dataclasses.replace(finding, file=file) for file in self._files]
        found = [moved for moved in moves if self._has_quote(moved)]
        return dataclasses.replace(entry, finding=found[0]) if len(found) == 1 else entry

    def _new_if_ours(self, finding: Finding) -> Finding:
        """A resumed run meets the findings that it saved itself."""
        is_ours = finding.history == "open" and self._entries[finding.id].run == self._run.id
        return dataclasses.replace(finding, history="new") if is_ours else finding

    def _follow_up(self, entry: Entry) -> Finding | None:
        finding = shown(entry)
        if not (self._is_current and entry.branch == self._branch and voting.is_open(finding) and finding.file):
            return None
        code, has_changed = self._inquiry.code(finding.file), self._content(finding.file) != entry.content
        # An edit far from the quote mends nothing, and gave the reviewers no cause to raise it.
        _, is_out_of_sight = evidence.hold(finding, Code(None, code.patch))
        line = evidence.hold(finding, code)[0].line
        return history.follow_up(
            dataclasses.replace(entry, finding=dataclasses.replace(finding, line=line)),
            quote_flipped=has_changed and bool(finding.quote) and self._has_quote(finding) != entry.had_quote,
            code_changed=has_changed and not is_out_of_sight,
            was_reviewed=finding.file in self._files and not (has_changed and self._inquiry.council.absent),
        )

    def _has_quote(self, finding: Finding) -> bool:
        text = self._inquiry.code(finding.file).text if finding.file else None
        return bool(finding.quote and evidence.find_quote(finding.quote, text or ""))

    def _entry(self, finding: Finding) -> Entry:
        content = self._content(finding.file)
        entry = Entry(finding, self._run.id, self._branch, content, had_quote=self._has_quote(finding))
        old = self._entries.get(finding.id)
        if old and old.state != "fixed":
            entry = dataclasses.replace(entry, run=old.run, state=old.state, was_real=old.was_real)
        if entry.state == "open" and finding.id in self._were_disputed and finding.standing != "disputed":
            return dataclasses.replace(entry, was_real=finding.standing != "dismissed")
        return entry

    def _content(self, file: str | None) -> str:
        text = self._inquiry.code(file).text if file else None
        return hashlib.sha256((text or "").encode()).hexdigest()[:16]
