"""`--fix`: handing a finished review's findings to a worker, and bringing its report up to date."""

import dataclasses
from pathlib import Path

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import from_json
from tfx_plugin.runs.run import report_fields, save_report
from tfx_plugin.state import files
from tfx_plugin.steps.fixing import findings_to_fix, fix_in_tree, task_for
from tfx_plugin.templates.render import render

_ANSWER_BYTES = 16_000


def fix_what_blocks(ctx: RunContext) -> None:
    run, report = ctx.run, report_fields(ctx.run.record)
    findings = from_json(list[Finding], report["findings"])
    chosen = findings_to_fix(run, lambda: [finding for finding in findings if finding.id in report["blocking"]])
    if not chosen:
        run.notice("no finding blocks approval, so none was fixed")
        return
    report_path, closed = run.record.answer_path, []
    try:
        closed = fix_in_tree(ctx, chosen, role_table().default_role, None, task_for(chosen))
        run.notice("nobody has reviewed the fix, so it takes another review to approve")
    finally:
        said = run.record.answer_path
        blocking = [name for name in report["blocking"] if name not in closed]
        report |= {
            # Nobody has reviewed the fix, so this cannot approve.
            "verdict": "changes" if blocking else "incomplete",
            "blocking": blocking,
            "findings": [dataclasses.replace(f, history="fixed") if f.id in closed else f for f in findings],
            "fix": files.head(Path(said), _ANSWER_BYTES)[0] if said and said != report_path else "",
        }
        save_report(run, render("reports/review", title=run.record.title, **report), report)
