"""An analysis by a council: blind findings, counted in code, then summed up by the lead."""

import json
from collections.abc import Sequence

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Finding, Review
from tfx_plugin.flows.council import Council
from tfx_plugin.flows.inquiry import Inquiry
from tfx_plugin.runs import report
from tfx_plugin.runs.crew import Crew
from tfx_plugin.templates.render import render

_ANALYSE = (
    "Answer the question from the code. Give your answer as the summary, and each fact or fault that it rests on as "
    "a finding of its own, with the code that shows it. A finding's severity is how much it matters to the question."
)
_SUM_UP = (
    "Several analysts answered the question, and their findings have been counted. Answer it in a paragraph or two "
    "of plain prose. Rest on the agreed findings, call a disputed one disputed, and add none of your own."
)


def flow(crew: Crew) -> None:
    run, council = crew.run, Council(crew)
    inquiry = Inquiry(council, run.request.role)
    with crew.tree.watching():
        reviews = inquiry.blind_round("analyse", _ANALYSE, question=run.request.task)
        findings = inquiry.resolve(inquiry.count(reviews))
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
    report.leave(run, render("reports/consensus", title=run.record.title, **fields), fields)
    council.adjourn()


def _sum_up(council: Council, lead: str, reviews: Sequence[Review], findings: Sequence[Finding]) -> str | None:
    request = council.crew.run.request
    shown = ("title", "body", "severity", "file", "line", "standing")
    counted = [{name: getattr(finding, name) for name in shown} for finding in findings if voting.stands(finding)]
    asking = council.order(
        "summary",
        request.role,
        lead,
        _SUM_UP,
        question=request.task,
        answers="\n\n".join(sorted(review.summary for review in reviews)).strip(),
        counted_findings=json.dumps(counted, ensure_ascii=False),
    )
    return council.each(lambda _: council.hear(asking).strip(), [lead]).get(lead)
