"""A review of a change: by one lane that did not write it, or by a council."""

import dataclasses
import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.consensus import evidence, history, voting
from tfx_plugin.consensus.evidence import Code
from tfx_plugin.consensus.findings import Finding, Review
from tfx_plugin.consensus.history import Entry
from tfx_plugin.flows import (
    COUNCIL_FLAGS,
    Flow,
)
from tfx_plugin.git import changes
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import git
from tfx_plugin.live import credit
from tfx_plugin.runs import authors
from tfx_plugin.runs.context import RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.run import NotDone, Run, save_report
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.council import Council, CouncilParams, pick_reviewers
from tfx_plugin.steps.council_review import CouncilReview
from tfx_plugin.steps.diff_parts import DiffParts, split_diff
from tfx_plugin.steps.draft import Draft
from tfx_plugin.steps.findings import save_entry, stored_entries, with_ruling
from tfx_plugin.templates.render import render

_PARTS_AT_ONCE = 2


@dataclass(frozen=True, kw_only=True)
class ReviewParams(CouncilParams):
    deep: bool = False
    paths: list[str] = field(default_factory=list)
    base: str | None = None
    commit: str | None = None
    focus: str = ""
    span: Span | None = None
    """The change that `prepare` finds for the paths, base and commit."""
    host: str | None = None
    """The vendor of the session that asked for the review."""


@dataclass(frozen=True)
class _Change:
    portions: DiffParts
    on_disk: list[str]
    """The files that are in the working tree just as they are reviewed."""
    fingerprints: list[str]


def prepare(draft: Draft, params: ReviewParams) -> ReviewParams:
    """Refuses, before anything is paid for, a change that is not there."""
    root, cwd, base, commit = draft.root, Path(draft.request.cwd), params.base, params.commit
    paths = [Path(path) for path in params.paths]
    if base and commit:
        raise Misuse("--base does not go with --commit", fix="drop one of them")
    inside = [os.path.relpath((cwd / path).parent.resolve() / (cwd / path).name, root) for path in paths]
    if outside := [name for name in inside if name.partition("/")[0] == ".."]:
        raise Misuse(f"{root / outside[0]} is outside this repository", fix="run the review in its own repository")
    span = changes.find_span(root, inside, base=base, commit=commit)
    changed = changes.changed_files(root, span)
    for path, name in zip(paths, inside, strict=True):
        if not os.path.lexists(root / name) and not any(Path(file).is_relative_to(name) for file in changed):
            raise Misuse(f"there is no {path}", fix="correct the path; if it is the focus, pass it with --focus")
    what = f"commit {commit}" if commit else f"the changes since {base}" if base else "the uncommitted work"
    if not changed and not paths:
        raise Misuse(f"there is nothing to review in {what}", fix="pass --base BRANCH, --commit HEAD, or paths")
    draft.change(task=f"Review of {some_of(inside, 3) or what}")
    return pick_reviewers(draft, dataclasses.replace(params, span=span, host=authors.host()), wanted=params.deep)


def run_flow(ctx: RunContext, params: ReviewParams) -> None:
    assert params.span
    run, span, council = ctx.run, params.span, Council(ctx, params)
    with ctx.tree.watching():
        gathered = run.step("change", _Change, lambda: _read_change(run, span))
        portions, files = gathered.portions, [patch.file for patch in gathered.portions.shown]
        _note_left_out(run, portions)
        credit.note_worktree(run.root)
        wrote = authors.wrote(run.root, files, span.base, span.head, params.host)
        inquiry = CouncilReview(
            council, run.request.role, {patch.file: patch.text for patch in portions.shown}, span.head
        )
        reviews = _collect_reviews(inquiry, params, portions, wrote)
        recall = FindingHistory(inquiry, files, is_current=span.head is None)
        findings = recall.complete(inquiry.resolve(recall.recognise(inquiry.count(reviews))))
    vendors = {review.vendor for review in reviews}
    authors.note_review(run.root, gathered.on_disk, gathered.fingerprints, vendors)
    if own := [file for file in files if vendors <= wrote.get(file, set())]:
        doubt = "; a change with no author on record counts as this session's" if params.host in vendors else ""
        run.notice(f"not independent: only its own author reviewed {some_of(own)}{doubt}")
    is_independent = not own and (len(vendors) > 1 or not council.lanes)
    is_complete = is_independent and portions.is_enough and not council.absent
    fields = {
        "verdict": voting.verdict(findings, complete=is_complete, alone=len(vendors) == 1),
        "independent": is_independent,
        "agreement": round(voting.agreement(findings), 2),
        "findings": findings,
        "reviewers": [{"lane": review.reviewer, "summary": review.summary} for review in reviews],
        "left_out": portions.left_out,
        "absent": list(council.absent),
    }
    save_report(run, render("reports/review", title=run.record.title, **fields), fields)
    council.require_all_answered()
    if not portions.is_whole:
        raise NotDone("partial", "the change is too large to review whole", fix="review the rest by naming its paths")


def _read_change(run: Run, span: Span) -> _Change:
    portions = split_diff(changes.patches(run.root, span))
    moved_on = changes.changed_files(run.root, Span(span.head)) if span.head else {}
    on_disk = [patch.file for patch in portions.shown if patch.file not in moved_on]
    return _Change(portions, on_disk, authors.fingerprints(run.root, on_disk))


def _note_left_out(run: Run, portions: DiffParts) -> None:
    for reason, entries in itertools.groupby(sorted(portions.left_out, key=lambda e: e.reason), lambda e: e.reason):
        run.notice(f"left out ({reason}): {some_of([entry.file for entry in entries])}")
    if portions.missed:
        run.notice(
            f"nobody saw {some_of(portions.missed)}, so this review cannot approve: take the secret out, "
            "have git ignore the file, or review the other paths by name"
        )
    if not portions.shown:
        fix = "name other paths or --base; for a submodule, run `tfx review` inside it"
        raise NotDone("failed", "nothing in this change can be shown to a reviewer", fix=fix)


def _collect_reviews(
    inquiry: CouncilReview, params: ReviewParams, portions: DiffParts, wrote: Mapping[str, set[str]]
) -> list[Review]:
    council = inquiry.council
    ctx, request, count = council.ctx, council.ctx.run.request, len(portions.texts)
    commit = params.span and params.span.head

    def asking(lane: str | None, number: int) -> JobRequest:
        task = render("prompts/review", number=number + 1, count=count, commit=commit, focus=params.focus)
        material = {"change": portions.texts[number], "focus": params.focus}
        return job_request(
            ctx, f"review-{lane or 'any'}-{number + 1}", request.role, lane=lane, task=task, cwd=None, **material
        )

    def all_of(orders: Sequence[JobRequest]) -> list[Review]:
        with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
            return list(pool.map(inquiry.review, orders))

    if council.lanes:
        heard = council.first_round(lambda lane: all_of([asking(lane, number) for number in range(count)]))
        return _joined([review for reviews in heard.values() for review in reviews])
    return _joined(all_of([_not_by_author(ctx, asking(request.lane, number), wrote) for number in range(count)]))


def _not_by_author(ctx: RunContext, asking: JobRequest, wrote: Mapping[str, set[str]]) -> JobRequest:
    written = Counter(vendor for vendors in wrote.values() for vendor in vendors)
    options = sorted(asking.options, key=lambda option: written[ctx.lanes.vendor(option.lane)])
    return dataclasses.replace(asking, options=options)


def _joined(reviews: Sequence[Review]) -> list[Review]:
    """One review for each lane, out of its reviews of the portions."""
    joined: dict[str, Review] = {}
    for review in reviews:
        if earlier := joined.get(review.reviewer):
            summary = f"{earlier.summary} {review.summary}".strip()
            review = dataclasses.replace(review, claims=earlier.claims + review.claims, summary=summary)
        joined[review.reviewer] = review
    return list(joined.values())


class FindingHistory:
    def __init__(self, inquiry: CouncilReview, files: Sequence[str], *, is_current: bool) -> None:
        """`is_current` is false for an old commit, whose code says nothing about what is open today."""
        self._inquiry, self._files, self._is_current = inquiry, set(files), is_current
        self._run = run = inquiry.council.ctx.run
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
                save_entry(run.store, run.root, dataclasses.replace(entry, state=state))
        for finding in findings:
            if finding.standing == "unfounded":
                outcome.append(finding)
            else:
                save_entry(run.store, run.root, entry := self._entry(finding))
                outcome.append(with_ruling(entry))
        return voting.rank(outcome, self._inquiry.weights)

    def _read(self) -> dict[str, Entry]:
        return {entry.finding.id: self._moved(entry) for entry in stored_entries(self._run.store, self._run.root)}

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
        finding = with_ruling(entry)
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


FLOW = Flow(
    run=run_flow,
    params=ReviewParams,
    prepare=prepare,
    access="read",
    check="none",
    accepts=COUNCIL_FLAGS | {"cli", "role", "context", "deep", "base", "commit", "focus"},
    role="code-reviewer",
    skill="tfx-review",
)
