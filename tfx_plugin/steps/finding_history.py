"""Comparing a review's findings with the stored ones, and storing the outcome."""

import dataclasses
import hashlib
from collections.abc import Sequence

from tfx_plugin.consensus import evidence, history, voting
from tfx_plugin.consensus.evidence import Code
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.history import Entry, Known
from tfx_plugin.git.commits import current_branch
from tfx_plugin.steps.council_review import CouncilReview
from tfx_plugin.steps.findings import save_entry, stored_entries, with_ruling


class FindingHistory:
    def __init__(
        self, council_review: CouncilReview, files: Sequence[str], *, is_current: bool, branch: str | None = None
    ) -> None:
        """`is_current` is false for an old commit, whose code says nothing about what is open today."""
        self._council_review, self._files, self._is_current = council_review, set(files), is_current
        self._run = run = council_review.council.ctx.run
        self._branch = branch or current_branch(run.root) or ""
        self._entries = self._read()
        self._were_disputed: set[str] = set()

    def match_known(self, findings: Sequence[Finding]) -> list[Finding]:
        founded = [finding for finding in findings if finding.standing != "unfounded"]
        earlier = [self._known(entry) for entry in self._entries.values() if entry.state != "fixed"]
        known = history.match_known(founded, earlier, self._council_review.asked, self._branch)
        self._were_disputed = {finding.id for finding in known if finding.standing == "disputed"}
        return [*map(self._new_if_ours, known), *(f for f in findings if f.standing == "unfounded")]

    def complete(self, findings: Sequence[Finding]) -> list[Finding]:
        """Add the state of the open findings that nobody raised again, and store all the findings."""
        run, raised = self._run, {finding.id for finding in findings}
        # Read again, since the user may have ruled on one while the lanes were at work.
        self._entries = self._read()
        outcome = []
        for entry in self._entries.values():
            if entry.finding.id not in raised and (finding := self._follow_up(entry)):
                seen = self._seen_again(entry)
                outcome.append(dataclasses.replace(finding, one_reviewer=seen.finding.one_reviewer))
                state = "fixed" if finding.history == "fixed" else entry.state
                save_entry(run.store, run.root, dataclasses.replace(seen, state=state))
        for finding in findings:
            if finding.standing == "unfounded":
                outcome.append(finding)
            else:
                save_entry(run.store, run.root, entry := self._entry(finding))
                outcome.append(with_ruling(entry))
        return voting.rank(outcome, self._council_review.weights)

    def _read(self) -> dict[str, Entry]:
        return {entry.finding.id: self._moved(entry) for entry in stored_entries(self._run.store, self._run.root)}

    def _known(self, entry: Entry) -> Known:
        finding, council = entry.finding, self._council_review.council
        if not finding.vendors:
            # 0.1.0 stored only the lanes, which the user may have removed since.
            lanes = {source.reviewer for source in finding.sources} & council.ctx.lanes.settings.lanes.keys()
            vendors = sorted(council.vendors(lanes))
            entry = dataclasses.replace(entry, finding=dataclasses.replace(finding, vendors=vendors))
        return Known(entry, self._content(finding.file) == entry.content, self._has_quote(finding))

    def _seen_again(self, entry: Entry) -> Entry:
        """The entry, once today's vendors have reviewed its code without raising it."""
        asked = sorted({*entry.asked, *self._council_review.asked})
        finding = dataclasses.replace(entry.finding, one_reviewer=entry.finding.one_reviewer and len(asked) == 1)
        return dataclasses.replace(entry, finding=finding, asked=asked, commit=self._council_review.commit)

    def _moved(self, entry: Entry) -> Entry:
        """A finding whose file is gone follows its quote into the one file of the change that has it."""
        finding = entry.finding
        if entry.state == "fixed" or entry.branch != self._branch or not (entry.had_quote and finding.file):
            return entry
        if self._council_review.code(finding.file).text is not None:
            return entry
        moves = [dataclasses.replace(finding, file=file) for file in self._files]
        found = [moved for moved in moves if self._has_quote(moved)]
        return dataclasses.replace(entry, finding=found[0]) if len(found) == 1 else entry

    def _new_if_ours(self, finding: Finding) -> Finding:
        """A finding that this run saved before it was resumed still counts as new."""
        is_ours = finding.history == "open" and self._entries[finding.id].run == self._run.id
        return dataclasses.replace(finding, history="new") if is_ours else finding

    def _follow_up(self, entry: Entry) -> Finding | None:
        finding = with_ruling(entry)
        if not (self._is_current and entry.branch == self._branch and voting.is_open(finding) and finding.file):
            return None
        code, has_changed = self._council_review.code(finding.file), self._content(finding.file) != entry.content
        # An edit far from the quote does not fix the finding, and gave the reviewers no reason to raise it again.
        _, is_out_of_sight = evidence.check_claim(finding, Code(None, code.patch))
        line = evidence.check_claim(finding, code)[0].line
        return history.follow_up(
            dataclasses.replace(entry, finding=dataclasses.replace(finding, line=line)),
            quote_flipped=has_changed and bool(finding.quote) and self._has_quote(finding) != entry.had_quote,
            code_changed=has_changed and not is_out_of_sight,
            was_reviewed=finding.file in self._files and not (has_changed and self._council_review.council.absent),
        )

    def _has_quote(self, finding: Finding) -> bool:
        text = self._council_review.code(finding.file).text if finding.file else None
        return bool(finding.quote and evidence.find_quote(finding.quote, text or ""))

    def _entry(self, finding: Finding) -> Entry:
        content, asked = self._content(finding.file), sorted({*self._council_review.asked, *finding.vendors})
        entry = Entry(finding, self._run.id, self._branch, content, had_quote=self._has_quote(finding), asked=asked)
        entry = dataclasses.replace(entry, commit=self._council_review.commit)
        old = self._entries.get(finding.id)
        if old and old.state != "fixed":
            asked = sorted({*asked, *old.asked}) if self._known(old).stands else asked
            entry = dataclasses.replace(entry, run=old.run, state=old.state, was_real=old.was_real, asked=asked)
        if entry.state == "open" and finding.id in self._were_disputed and finding.standing != "disputed":
            return dataclasses.replace(entry, was_real=finding.standing != "dismissed")
        return entry

    def _content(self, file: str | None) -> str:
        text = self._council_review.code(file).text if file else None
        return hashlib.sha256((text or "").encode()).hexdigest()[:16]
