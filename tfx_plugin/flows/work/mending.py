"""What deep QA and deslop share: a council finds, and a worker is given only what two vendors agree on."""

import json
from collections.abc import Sequence

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.voting import AGREED
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.inquiry import Inquiry
from tfx_plugin.git import changes, secrets
from tfx_plugin.git.command import is_repository
from tfx_plugin.runs import report
from tfx_plugin.runs.run import Run
from tfx_plugin.templates.render import render

_NAMED_FILES = 200


def agreed_findings(council: Council, role: str, question: str) -> list[Finding]:
    """All the findings go into the run's report."""
    run, inquiry = council.crew.run, Inquiry(council, role)
    recent = run.step("uncommitted", str, lambda: _uncommitted(run))
    reviews = inquiry.blind_round("find", question, the_request=run.request.task, files_with_uncommitted_work=recent)
    # Journalled, because the code that they were held against is about to change.
    step = "findings-" + "-".join(review.reviewer for review in reviews)
    findings = run.step(step, list[Finding], lambda: inquiry.resolve(inquiry.count(reviews)))
    report.leave(run, render("reports/mending", title=run.record.title, findings=findings), {"findings": findings})
    agreed = [finding for finding in findings if finding.standing in AGREED]
    if not agreed:
        run.notice("no two vendors agree on a finding, so none was acted on")
    return agreed


def as_work(findings: Sequence[Finding]) -> str:
    fields = ("title", "body", "file", "line", "quote")
    return json.dumps([{name: getattr(found, name) for name in fields} for found in findings], ensure_ascii=False)


def _uncommitted(run: Run) -> str:
    if not is_repository(run.root):
        return ""
    files = changes.changed_files(run.root, changes.find_span(run.root, []))
    return "\n".join([file for file in files if not secrets.is_secret_name(file)][:_NAMED_FILES])
