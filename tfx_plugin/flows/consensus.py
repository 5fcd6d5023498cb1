"""An analysis by a council: each lane answers alone, triflux counts the votes, and the lead writes a summary."""

import json
from collections.abc import Sequence
from dataclasses import replace

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding, Review, Source
from tfx_plugin.consensus.statements import Statement
from tfx_plugin.flows import COUNCIL_FLAGS, FLEET_FLAGS, JOB_FLAGS, Flow
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.run import save_report
from tfx_plugin.steps.council import Council, CouncilParams, compare_statements, pick_reviewers
from tfx_plugin.steps.council_review import CouncilReview, prompt_fields
from tfx_plugin.templates.render import render

_ANALYSE = (
    "Answer the question from the code. Give your answer as the summary, and each fact or fault that it rests on as "
    "a finding of its own, with the code that shows it. A finding's severity is how much it matters to the question."
)
_SUM_UP = (
    "Several analysts answered the question, and their findings have been counted. Answer it in a paragraph or two "
    "of plain prose. Rest on the agreed findings, call a disputed one disputed, and add none of your own."
)


def run_flow(ctx: RunContext, params: CouncilParams) -> None:
    run, council = ctx.run, Council(ctx, params)
    council_review = CouncilReview(council, run.request.role)
    with ctx.tree.watching():
        reviews = council_review.blind_round("analyse", _ANALYSE, question=run.request.task)
        findings = council_review.resolve(_count(council_review, reviews))
        lead = council.lead
        summary = _sum_up(council, lead, reviews, findings)
    fields = {
        "summary": summary,
        "lead": lead,
        "independent": len({review.vendor for review in reviews}) > 1,
        "agreement": round(voting.agreement(findings), 2),
        "findings": findings,
        "reviewers": [{"lane": review.reviewer, "summary": review.summary} for review in reviews],
    }
    save_report(run, render("reports/consensus", title=run.record.title, **fields), fields)
    council.require_all_answered()


def _count(council_review: CouncilReview, reviews: Sequence[Review]) -> list[Finding]:
    """Count the votes, then split findings whose claims are about the same thing but may contradict each other."""
    findings = council_review.count(reviews)
    apart = _not_the_same(council_review.council, findings, {review.reviewer: review for review in reviews})
    counted = []
    for finding in findings:
        sides: dict[str | None, list[Source]] = {}
        for source in finding.sources:
            sides.setdefault(source.reviewer if source in apart else None, []).append(source)
        for side in sides.values():
            counted += [finding] if len(sides) == 1 else _count_only(council_review, reviews, side)
    return voting.rank(counted, council_review.weights)


def _count_only(council_review: CouncilReview, reviews: Sequence[Review], sources: Sequence[Source]) -> list[Finding]:
    places = {review.reviewer: [s.index for s in sources if s.reviewer == review.reviewer] for review in reviews}
    chosen = [replace(review, claims=[review.claims[n] for n in places[review.reviewer]]) for review in reviews]
    return [
        replace(finding, sources=[replace(s, index=places[s.reviewer][s.index]) for s in finding.sources])
        for finding in council_review.count(chosen)
    ]


def _not_the_same(council: Council, findings: Sequence[Finding], by_lane: dict[str, Review]) -> set[Source]:
    """The claims that are worded differently from their finding, unless their author says that it means the same."""
    to_judge: dict[str, dict[Source, tuple[Statement, Statement]]] = {}
    for finding in filter(voting.is_open, findings):
        for source in finding.sources:
            review = by_lane[source.reviewer]
            shown, own = (
                Statement(review.reviewer, review.vendor, f"{said.title}\n{said.body}") for said in (finding, source)
            )
            if own != shown:
                to_judge.setdefault(review.reviewer, {})[source] = shown, own
    ruled = council.each(lambda lane: compare_statements(council, lane, list(to_judge[lane].values())), list(to_judge))
    return {
        source
        for lane, assigned in to_judge.items()
        for source, pair in assigned.items()
        if ruled.get(lane, {}).get(pair) != "same"
    }


def _sum_up(council: Council, lead: str, reviews: Sequence[Review], findings: Sequence[Finding]) -> str | None:
    request = council.ctx.run.request
    counted = [
        prompt_fields(finding) | {"severity": finding.severity, "standing": finding.standing}
        for finding in filter(voting.is_open, findings)
    ]
    job = council.request(
        "summary",
        request.role,
        lead,
        _SUM_UP,
        question=request.task,
        answers="\n\n".join(sorted(review.summary for review in reviews)).strip(),
        counted_findings=json.dumps(counted, ensure_ascii=False),
    )
    return council.each(lambda _: council.ask_for_text(job).strip(), [lead]).get(lead)


FLOW = Flow(
    run=run_flow,
    params=CouncilParams,
    prepare=pick_reviewers,
    access="read",
    check="none",
    accepts=JOB_FLAGS | FLEET_FLAGS | COUNCIL_FLAGS | {"lead"},
    role="analyst",
    skill="tfx-consensus",
)
