"""A review of a change: by one lane that did not write it, or by a council."""

import contextlib
import dataclasses
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding, Review
from tfx_plugin.flows import COUNCIL_FLAGS, Flow
from tfx_plugin.flows.review import background, comments
from tfx_plugin.flows.review.fix import fix_what_blocks
from tfx_plugin.flows.review.subject import ReviewParams as ReviewParams
from tfx_plugin.flows.review.subject import branch_of, prepare
from tfx_plugin.git import changes, commits, export
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import folders_above
from tfx_plugin.live import attribution
from tfx_plugin.runs import authors, commit_copy
from tfx_plugin.runs.context import Reading, RunContext, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.run import NotDone, Run, save_report
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import counted, some_of
from tfx_plugin.steps.council import Council
from tfx_plugin.steps.council_review import CouncilReview
from tfx_plugin.steps.diff_parts import DiffParts, split_diff
from tfx_plugin.steps.finding_history import FindingHistory
from tfx_plugin.steps.fixing import has_begun_fixing
from tfx_plugin.steps.github import GitHub
from tfx_plugin.steps.reproduce import reproduce_findings
from tfx_plugin.templates.render import render

_PARTS_AT_ONCE = 2
_VERDICTS = {
    "approve": "Nothing stands in the way.",
    "changes": "Changes are needed.",
    "incomplete": "It is incomplete.",
}


@dataclass(frozen=True)
class _Change:
    portions: DiffParts  # Runs store this name.
    on_disk: list[str]
    """The files that are in the working tree just as they are reviewed."""
    fingerprints: list[str]


def run_flow(ctx: RunContext, params: ReviewParams) -> None:
    # Once a worker has begun, the tree is no longer the one that the reviewers' answers are about.
    if not has_begun_fixing(ctx.run):
        _review(ctx, params)
    if params.fix:
        fix_what_blocks(ctx)


def _review(ctx: RunContext, params: ReviewParams) -> None:
    assert params.span
    run, span = ctx.run, params.span
    change = run.step("change", _Change, lambda: _read_change(run, span))
    parts, files = change.portions, [patch.file for patch in change.portions.shown]
    _note_left_out(run, parts)
    reading = _reading(run, params, files)
    # In a run that writes, what the user edits meanwhile would count as its work.
    with contextlib.nullcontext() if params.fix else ctx.tree.watching(), commit_copy.reading(ctx, reading):
        council = Council(ctx, params, ctx.commit_copy)
        attribution.attribute_worktree(run.root)
        wrote = authors.wrote(run.root, files, span.base, span.head, params.host)
        council_review = CouncilReview(
            council, run.request.role, {patch.file: patch.text for patch in parts.shown}, span.head
        )
        reviews = _collect_reviews(council_review, params, parts, wrote)
        earlier = _history(council_review, params, files)
        raised = council_review.resolve(earlier.match_known(council_review.count(reviews)))
        findings = earlier.complete(raised)
    vendors = {review.vendor for review in reviews}
    authors.note_review(run.root, change.on_disk, change.fingerprints, vendors)
    if own := [file for file in files if vendors <= wrote.get(file, set())]:
        doubt = "; a change with no author on record counts as this session's" if params.host in vendors else ""
        run.notice(f"not independent: only its own author reviewed {some_of(own)}{doubt}")
    is_independent = not own and (len(vendors) > 1 or not council.lanes)
    is_complete = is_independent and parts.is_enough and not council.absent
    unproven = None
    if params.prove:
        findings, unproven = reproduce_findings(ctx, findings, span, {finding.id for finding in raised})
        findings = voting.rank(findings, council_review.weights)
    verdict = voting.verdict(findings, complete=is_complete, alone=len(vendors) == 1)
    fields: dict[str, Any] = {
        "verdict": verdict,
        "blocking": [finding.id for finding in findings if voting.blocks(finding, alone=len(vendors) == 1)],
        "independent": is_independent,
        "agreement": round(voting.agreement(findings), 2),
        "findings": findings,
        "reviewers": [{"lane": review.reviewer, "summary": review.summary} for review in reviews],
        "left_out": parts.left_out,
        "absent": list(council.absent),
        "first_file": next((file for file in files if council_review.code(file).text), files[0]),
    }
    save_report(run, render("reports/review", title=run.record.title, **fields), fields)
    if params.comment:
        _comment(council_review, params, findings, _summary(verdict, params, parts, council))
    council.require_all_answered()
    if unproven:
        raise NotDone("partial", f"--prove did not finish: {unproven.message}", fix=unproven.fix)
    if not parts.is_whole:
        raise NotDone("partial", "the change is too large to review whole", fix="review the rest by naming its paths")


def _reading(run: Run, params: ReviewParams, files: Sequence[str]) -> Reading:
    """A commit is read in the user's own tree if that is the same, since tests can run there."""
    assert params.span
    base, head, root = params.span.base, params.span.head, run.root
    is_elsewhere = head and (commits.resolve(root, "HEAD") != head or changes.changed_files(root, Span(head)))
    folders = sorted({folder.removesuffix("/") for file in files for folder in folders_above(file)})
    is_pull = params.pull is not None
    return Reading(base, head, folders, on_copy=is_pull or bool(is_elsewhere), is_untrusted=is_pull)


def _history(council_review: CouncilReview, params: ReviewParams, files: Sequence[str]) -> FindingHistory:
    assert params.span
    root = council_review.council.ctx.run.root
    branch = branch_of(root, params)
    # The current branch may have uncommitted work, which its last commit says nothing about.
    is_current = params.span.head is None or branch not in (None, commits.current_branch(root))
    return FindingHistory(council_review, files, is_current=is_current, branch=branch)


def _summary(verdict: str, params: ReviewParams, parts: DiffParts, council: Council) -> str:
    """For readers of the pull request, who do not see the run's notices."""
    limits = [
        "Only some paths were reviewed." if params.paths else "",
        f"The reviewers were not shown {counted(len(parts.left_out), 'file')}." if parts.left_out else "",
        f"There was no answer from {', '.join(council.absent)}." if council.absent else "",
    ]
    return " ".join(filter(None, [_VERDICTS[verdict], *limits]))


def _comment(council_review: CouncilReview, params: ReviewParams, findings: Sequence[Finding], summary: str) -> None:
    assert params.pull and params.span and params.span.head
    run, pull = council_review.council.ctx.run, params.pull
    run.stop_if_cancelled()
    try:
        github = GitHub(run.root, pull.remote)
        posted = comments.post(github, pull.number, params.span.head, findings, council_review.code, summary)
    except TfxError as failure:
        fix = f"{failure.fix}; `tfx resume {run.id}` posts it, and asks no model again"
        raise NotDone("partial", f"the review was not posted: {failure.message}", fix=fix) from None
    if posted.url:
        run.notice(f"posted a review with {counted(posted.findings, 'new finding')}: {posted.url}")
    else:
        run.notice(f"posted nothing, since no finding is new to {pull.url}")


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
    files = [patch.file for patch in parts.shown]
    intent, dismissed = background.intent(ctx.run, params, files), background.dismissals(ctx.run, files)
    facts = {"count": count, "focus": params.focus, "intent": intent, "dismissed": dismissed, "suffix": export.SUFFIX}
    commit = ctx.commit_copy and params.span and params.span.head

    def job_for(lane: str | None, number: int) -> JobRequest:
        task = render("prompts/review", number=number + 1, commit=commit, files_only=bool(params.pull), **facts)
        material = {
            "intent": intent,
            "dismissed_before": dismissed,
            "change": parts.texts[number],
            "focus": params.focus,
        }
        return job_request(
            ctx, f"review-{lane or 'any'}-{number + 1}", request.role, lane=lane, task=task, cwd=None, **material
        )

    def review_all(jobs: Sequence[JobRequest]) -> list[Review]:
        with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
            reviews = list(pool.map(council_review.review, jobs))
        return list(map(_with_original_names, reviews)) if commit else reviews

    if council.lanes:
        by_lane = council.first_round(lambda lane: review_all([job_for(lane, number) for number in range(count)]))
        return _joined([review for reviews in by_lane.values() for review in reviews])
    return _joined(review_all([_not_by_author(ctx, job_for(request.lane, number), wrote) for number in range(count)]))


def _with_original_names(review: Review) -> Review:
    claims = [dataclasses.replace(c, file=c.file and export.original_name(c.file)) for c in review.claims]
    return dataclasses.replace(review, claims=claims)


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
    check="optional",
    accepts=COUNCIL_FLAGS
    | {"cli", "role", "context", "deep", "base", "commit", "focus", "pr", "comment", "prove", "fix"},
    replies_as="fix",
    role="code-reviewer",
    skill="tfx-review",
)
