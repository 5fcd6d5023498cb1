"""A receipt, cut to what a model needs and its context can hold."""

from typing import Any

from tfx_plugin.runs.receipt import Receipt

_LISTED = 20
_TEXT_CHARACTERS = 400


def headline(run: Receipt) -> dict[str, Any]:
    return {"id": run.id, "status": run.status, "verified": run.verified, "title": run.title, "seconds": run.seconds}


def standing(run: Receipt) -> dict[str, Any]:
    """All but the answer. Empty fields are left out."""
    jobs = [{"id": job.id, "lane": job.lane, "model": job.model, "outcome": job.outcome} for job in run.jobs]
    fields = {
        "root": run.root,
        "activity": run.activity and run.activity[:_TEXT_CHARACTERS],
        "check": run.check,
        "branch": run.branch,
        "error": run.error,
        "verdict": run.report.get("verdict"),
        **_some("changed", run.changed),
        **_some("notices", [notice[:_TEXT_CHARACTERS] for notice in run.notices]),
        **_some("jobs", jobs),
    }
    return headline(run) | {name: value for name, value in fields.items() if value}


def whole(run: Receipt) -> dict[str, Any]:
    """A review's answer is its report, with the findings."""
    return standing(run) | ({"answer": run.answer} if run.answer else {})


def _some(name: str, items: list[Any]) -> dict[str, Any]:
    return {name: items[:_LISTED], f"more_{name}": len(items[_LISTED:])}
