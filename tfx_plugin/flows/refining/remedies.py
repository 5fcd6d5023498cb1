"""Plans for agreed findings, and their order by return on effort."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.flows.refining import prose
from tfx_plugin.flows.refining.refinement import KINDS
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.leading import opening
from tfx_plugin.flows.work.mending import as_work
from tfx_plugin.runs.records import CheckResult
from tfx_plugin.state.text import one_line

_WORTH = {"critical": 8, "high": 4, "medium": 2, "low": 1}
_EFFORT = {"small": 1, "medium": 3, "large": 9}
_TEXT = {"type": "string", "pattern": r"\S"}
_PLAN = {
    "title": _TEXT | {"description": "a commit's subject, in the imperative"},
    "steps": _TEXT | {"description": "all that a worker needs to carry it out"},
    "findings": {"type": "array", "minItems": 1, "items": {"type": "integer"}, "description": "their numbers"},
    "files": {"type": "array", "items": _TEXT, "description": "those that it changes"},
    "effort": {"type": "string", "enum": list(_EFFORT), "description": "up to 30 changed lines, up to 150, or more"},
}
_EXTRAS: dict[str, dict[str, Any]] = {
    "docs": {"is_code_defect": {"type": "boolean", "description": "the text is right, and the code is wrong"}},
    "integrity": {"test": _TEXT | {"description": "the test that pins it: its file, and what it asserts"}},
}
_PROPOSE = (
    "Make plans that mend these findings. Each plan must stand alone as one commit, and findings with one cause share "
    "a plan. Leave out a finding whose cure would be worse than the fault."
)


@dataclass(frozen=True)
class Remedy:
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
        return sum(_WORTH[finding.severity] * finding.votes for finding in self.findings) / _EFFORT[self.effort]


@dataclass(frozen=True)
class Fate:
    status: Literal["applied", "rolled back", "not tried", "reported"]
    reason: str = ""
    commit: str | None = None
    check: CheckResult | None = None


def rank(remedies: Iterable[Remedy]) -> list[Remedy]:
    """The best first; of equals, the smaller."""
    return sorted(remedies, key=lambda remedy: (-remedy.return_on_effort, _EFFORT[remedy.effort], remedy.id))


def propose(council: Council, kind: str, region: int, agreed: Sequence[Finding]) -> list[Remedy]:
    fields = _PLAN | _EXTRAS.get(kind, {})
    plans = {"type": "array", "items": {"type": "object", "required": list(fields), "properties": fields}}
    schema = {"type": "object", "required": ["plans"], "properties": {"plans": plans}}
    numbered = json.dumps(dict(enumerate(json.loads(as_work(agreed)), start=1)), ensure_ascii=False)

    def speak(lane: str) -> list[Remedy]:
        asking = council.order("propose", "planner", lane, f"{_PROPOSE} {KINDS[kind].rule}", findings=numbered)
        return council.ask(asking, schema, lambda answer: read_plans(answer["plans"], kind, region, agreed))

    return opening(council, list[Remedy], speak)


def read_plans(plans: Sequence[Mapping[str, Any]], kind: str, region: int, agreed: Sequence[Finding]) -> list[Remedy]:
    unclaimed = dict(enumerate(agreed, start=1))
    try:
        return [
            Remedy(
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
    return plan["is_code_defect"] or not all(prose.is_document(file) or prose.is_python(file) for file in plan["files"])
