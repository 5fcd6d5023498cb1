"""Reading regions in parallel, and making ranked plans for the findings that two vendors agree on."""

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.voting import AGREED, MAX_DISPUTES
from tfx_plugin.flows.refine import scope
from tfx_plugin.flows.refine.scope import KINDS, RefineParams, Region
from tfx_plugin.runs.concurrency import ConcurrencyLimit
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import CheckResult, Proof
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line
from tfx_plugin.steps.answers import NONBLANK, TEXT, list_of, object_of
from tfx_plugin.steps.council import Council, ask_lead
from tfx_plugin.steps.council_review import CouncilReview, prompt_fields

_SEVERITY_VALUE = {"critical": 8, "high": 4, "medium": 2, "low": 1}
_EFFORT = {"small": 1, "medium": 3, "large": 9}
_PLAN = {
    "title": NONBLANK | {"description": "a commit's subject, in the imperative"},
    "steps": NONBLANK | {"description": "all that a worker needs to carry it out"},
    "findings": list_of({"type": "integer"}, minItems=1, description="their numbers"),
    "files": list_of(NONBLANK, description="those that it changes"),
    "effort": TEXT | {"enum": list(_EFFORT), "description": "up to 30 changed lines, up to 150, or more"},
}
_EXTRAS: dict[str, dict[str, Any]] = {
    "docs": {"is_code_defect": {"type": "boolean", "description": "the text is right, and the code is wrong"}},
    "integrity": {"test": NONBLANK | {"description": "the test that pins it: its file, and what it asserts"}},
}
_PROPOSE = (
    "Make plans that mend these findings. Each plan must stand alone as one commit, and findings with one cause share "
    "a plan. Leave out a finding whose cure would be worse than the fault."
)

_JOBS_AT_ONCE, _REGIONS_AT_ONCE = 6, 3
_FIND = (
    "Read the files of this region, and whatever else you need to judge them. Look for {}. Report only what lies in "
    "the region and is worth a change, each with its file and quote. Its severity is the harm of leaving it."
)


@dataclass(frozen=True)
class RefinePlan:
    id: str
    title: str
    steps: str
    effort: str
    findings: list[Finding]
    test: str = ""
    is_only_reported: bool = False
    """It needs a change to code, in a run that may make none."""

    @property
    def return_on_effort(self) -> float:
        return (
            sum(_SEVERITY_VALUE[finding.severity] * finding.votes for finding in self.findings) / _EFFORT[self.effort]
        )


@dataclass(frozen=True)
class PlanResult:
    status: Literal["applied", "rolled back", "not tried", "reported"]
    reason: str = ""
    commit: str | None = None
    check: CheckResult | None = None
    proof: Proof | None = None


def rank(plans: Iterable[RefinePlan]) -> list[RefinePlan]:
    """The best return on effort comes first. In a tie, the smaller plan does."""
    return sorted(plans, key=lambda plan: (-plan.return_on_effort, _EFFORT[plan.effort], plan.id))


def propose(council: Council, kind: str, region: int, agreed: Sequence[Finding]) -> list[RefinePlan]:
    schema = object_of({"plans": list_of(object_of(_PLAN | _EXTRAS.get(kind, {})))})
    numbered = json.dumps(dict(enumerate(map(prompt_fields, agreed), start=1)), ensure_ascii=False)

    def ask_lane(lane: str) -> list[RefinePlan]:
        request = council.request("propose", "planner", lane, f"{_PROPOSE} {KINDS[kind].rule}", findings=numbered)
        return council.ask(request, schema, lambda answer: read_plans(answer["plans"], kind, region, agreed))

    return ask_lead(council, list[RefinePlan], ask_lane)


def read_plans(
    plans: Sequence[Mapping[str, Any]], kind: str, region: int, agreed: Sequence[Finding]
) -> list[RefinePlan]:
    unclaimed = dict(enumerate(agreed, start=1))
    try:
        return [
            RefinePlan(
                id=f"{region}.{number}",
                title=one_line(plan["title"], 72),
                steps=plan["steps"],
                effort=plan["effort"],
                findings=[unclaimed.pop(cited) for cited in plan["findings"]],
                test=plan.get("test", ""),
                is_only_reported=kind == "docs" and _needs_code(plan),
            )
            for number, plan in enumerate(plans, start=1)
        ]
    except KeyError as cited:
        raise ValueError(f"finding {cited} does not exist, or is cited twice") from None


def _needs_code(plan: Mapping[str, Any]) -> bool:
    return plan["is_code_defect"] or not all(scope.is_document(file) or scope.is_python(file) for file in plan["files"])


@dataclass(frozen=True)
class Survey:
    findings: list[Finding] = field(default_factory=list)
    remedies: list[RefinePlan] = field(default_factory=list)
    """The region's plans. Runs store this name."""
    failure: str | None = None


def survey(
    ctx: RunContext, params: RefineParams, regions: Sequence[Region], worktree: Path, commit: str
) -> list[Survey]:
    """One survey for each region. A failed survey is not journalled, so a resumed run repeats its missing jobs."""
    ctx.concurrency = ConcurrencyLimit(_JOBS_AT_ONCE)
    finished = []

    def of_region(number: int, region: Region) -> Survey:
        council = Council(ctx.for_worker(f"region-{number}", number), params, worktree)
        try:
            found = council.ctx.run.step("survey", Survey, lambda: _read(council, params.kind, number, region, commit))
        except TfxError as failure:
            found = Survey(failure=f"{failure.message}; {failure.fix}")
        finished.append(number)
        result = found.failure or f"findings {len(found.findings)}, plans {len(found.remedies)}"
        ctx.run.log(f"{len(finished)} of {len(regions)} regions done; {region.name}: {result}")
        return found

    with ThreadPoolExecutor(_REGIONS_AT_ONCE) as pool:
        return list(pool.map(of_region, range(1, len(regions) + 1), regions))


def _read(council: Council, kind: str, number: int, region: Region, commit: str) -> Survey:
    run, council_review = council.ctx.run, CouncilReview(council, KINDS[kind].reader, commit=commit)
    run.log(f"reading {region.name}")
    question = _FIND.format(KINDS[kind].looks_for)
    reviews = council_review.blind_round("find", question, the_request=run.request.task, region="\n".join(region.files))
    findings = council_review.count(reviews)
    findings = council_review.settle_disputes(
        findings, [f for f in findings if f.standing == "disputed"][:MAX_DISPUTES]
    )
    if len(council.vendors(council.present)) < 2:
        council.require_all_answered()
    agreed = [finding for finding in findings if finding.standing in AGREED]
    plans = propose(council, kind, number, agreed) if agreed else []
    for lane, failure in council.absent.items():
        run.notice(f"no vote from {lane}: {failure.message}")
    return Survey(findings, plans)
