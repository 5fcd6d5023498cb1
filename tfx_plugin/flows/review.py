"""A review of a change: by one lane that did not write it, or by a council."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Review
from tfx_plugin.flows import (
    COUNCIL_FLAGS,
    Flow,
)
from tfx_plugin.git import changes
from tfx_plugin.git.changes import Span
from tfx_plugin.live import attribution
from tfx_plugin.runs import authors
from tfx_plugin.runs.context import Draft, RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.run import NotDone, Run, save_report
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.council import Council, CouncilParams, pick_reviewers
from tfx_plugin.steps.council_review import CouncilReview
from tfx_plugin.steps.diff_parts import DiffParts, split_diff
from tfx_plugin.steps.finding_history import FindingHistory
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
    portions: DiffParts  # Runs store this name.
    on_disk: list[str]
    """The files that are in the working tree just as they are reviewed."""
    fingerprints: list[str]


def prepare(draft: Draft, params: ReviewParams) -> ReviewParams:
    """Find the change to review. If there is none, refuse before any job is paid for."""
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
        change = run.step("change", _Change, lambda: _read_change(run, span))
        parts, files = change.portions, [patch.file for patch in change.portions.shown]
        _note_left_out(run, parts)
        attribution.attribute_worktree(run.root)
        wrote = authors.wrote(run.root, files, span.base, span.head, params.host)
        council_review = CouncilReview(
            council, run.request.role, {patch.file: patch.text for patch in parts.shown}, span.head
        )
        reviews = _collect_reviews(council_review, params, parts, wrote)
        earlier = FindingHistory(council_review, files, is_current=span.head is None)
        findings = earlier.complete(council_review.resolve(earlier.match_known(council_review.count(reviews))))
    vendors = {review.vendor for review in reviews}
    authors.note_review(run.root, change.on_disk, change.fingerprints, vendors)
    if own := [file for file in files if vendors <= wrote.get(file, set())]:
        doubt = "; a change with no author on record counts as this session's" if params.host in vendors else ""
        run.notice(f"not independent: only its own author reviewed {some_of(own)}{doubt}")
    is_independent = not own and (len(vendors) > 1 or not council.lanes)
    is_complete = is_independent and parts.is_enough and not council.absent
    fields = {
        "verdict": voting.verdict(findings, complete=is_complete, alone=len(vendors) == 1),
        "independent": is_independent,
        "agreement": round(voting.agreement(findings), 2),
        "findings": findings,
        "reviewers": [{"lane": review.reviewer, "summary": review.summary} for review in reviews],
        "left_out": parts.left_out,
        "absent": list(council.absent),
    }
    save_report(run, render("reports/review", title=run.record.title, **fields), fields)
    council.require_all_answered()
    if not parts.is_whole:
        raise NotDone("partial", "the change is too large to review whole", fix="review the rest by naming its paths")


def _read_change(run: Run, span: Span) -> _Change:
    parts = split_diff(changes.patches(run.root, span))
    moved_on = changes.changed_files(run.root, Span(span.head)) if span.head else {}
    on_disk = [patch.file for patch in parts.shown if patch.file not in moved_on]
    return _Change(parts, on_disk, authors.fingerprints(run.root, on_disk))


def _note_left_out(run: Run, parts: DiffParts) -> None:
    for reason, entries in itertools.groupby(sorted(parts.left_out, key=lambda e: e.reason), lambda e: e.reason):
        run.notice(f"left out ({reason}): {some_of([entry.file for entry in entries])}")
    if parts.missed:
        run.notice(
            f"nobody saw {some_of(parts.missed)}, so this review cannot approve: take the secret out, "
            "have git ignore the file, or review the other paths by name"
        )
    if not parts.shown:
        fix = "name other paths or --base; for a submodule, run `tfx review` inside it"
        raise NotDone("failed", "nothing in this change can be shown to a reviewer", fix=fix)


def _collect_reviews(
    council_review: CouncilReview, params: ReviewParams, parts: DiffParts, wrote: Mapping[str, set[str]]
) -> list[Review]:
    council = council_review.council
    ctx, request, count = council.ctx, council.ctx.run.request, len(parts.texts)
    commit = params.span and params.span.head

    def job_for(lane: str | None, number: int) -> JobRequest:
        task = render("prompts/review", number=number + 1, count=count, commit=commit, focus=params.focus)
        material = {"change": parts.texts[number], "focus": params.focus}
        return job_request(
            ctx, f"review-{lane or 'any'}-{number + 1}", request.role, lane=lane, task=task, cwd=None, **material
        )

    def review_all(jobs: Sequence[JobRequest]) -> list[Review]:
        with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
            return list(pool.map(council_review.review, jobs))

    if council.lanes:
        by_lane = council.first_round(lambda lane: review_all([job_for(lane, number) for number in range(count)]))
        return _joined([review for reviews in by_lane.values() for review in reviews])
    return _joined(review_all([_not_by_author(ctx, job_for(request.lane, number), wrote) for number in range(count)]))


def _not_by_author(ctx: RunContext, job: JobRequest, wrote: Mapping[str, set[str]]) -> JobRequest:
    written = Counter(vendor for vendors in wrote.values() for vendor in vendors)
    options = sorted(job.options, key=lambda option: written[ctx.lanes.vendor(option.lane)])
    return dataclasses.replace(job, options=options)


def _joined(reviews: Sequence[Review]) -> list[Review]:
    """One review for each lane, made from its reviews of the parts of the diff."""
    joined: dict[str, Review] = {}
    for review in reviews:
        if earlier := joined.get(review.reviewer):
            summary = f"{earlier.summary} {review.summary}".strip()
            review = dataclasses.replace(review, claims=earlier.claims + review.claims, summary=summary)
        joined[review.reviewer] = review
    return list(joined.values())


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
