"""A council: several lanes that are asked at once, none seeing another's answer."""

import dataclasses
import hashlib
import json
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from tfx_plugin.consensus.statements import Pair, Relation
from tfx_plugin.routing.roles import Obstacle, lane_name, usable
from tfx_plugin.runs.context import Draft, RunContext, answer_of, job_request
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state.errors import Misuse, NoLane, TfxError
from tfx_plugin.steps.answers import TEXT, NoAnswer, ask, list_of, object_of

T = TypeVar("T")

MAX_LANES = 8

MAX_NAMES = 8
_MAX_NAME_CHARS = 200

_RELATION = TEXT | {"enum": list(typing.get_args(Relation))}
_PAIR = object_of({"id": {"type": "integer"}, "relation": _RELATION}, only_required="id")
_RELATIONS = object_of({"pairs": list_of(_PAIR, description="one for each pair")})
_COMPARE = (
    "In each pair, one statement is yours. Say whether the other states the same fact, contradicts yours, or just "
    "differs. It is the same only if your sources back all of it, figures and versions included. Do not search."
)


@dataclass(frozen=True, kw_only=True)
class CouncilParams:
    lanes: list[str] = field(default_factory=list)
    """The lanes that --lanes names. After `pick_reviewers` these are the council, or empty if there is no council."""
    cli_set: str | None = None
    lead: str | None = None


P = TypeVar("P", bound=CouncilParams)


class Council:
    def __init__(self, ctx: RunContext, params: CouncilParams, worktree: Path | None = None) -> None:
        """It reads in `worktree`, or else in the user's folder."""
        self.ctx, self.lanes, self.worktree = ctx, params.lanes, worktree
        self.named_lead = params.lead
        self.absent: dict[str, TfxError] = {}

    @property
    def present(self) -> list[str]:
        return [lane for lane in self.lanes if lane not in self.absent]

    @property
    def lead(self) -> str:
        """The lane that frames the question and writes the summary."""
        if self.named_lead and self.named_lead not in self.absent:
            return self.named_lead
        return "claude" if "claude" in self.present else (self.present or self.lanes)[0]

    def vendors(self, lanes: Iterable[str]) -> set[str]:
        return {self.ctx.lanes.vendor(lane) for lane in lanes}

    def each(self, ask_lane: Callable[[str], T], lanes: Sequence[str] | None = None) -> dict[str, T]:
        """Ask the lanes in parallel, by default all that are present. A lane that raises TfxError becomes absent."""
        lanes = self.present if lanes is None else lanes
        with ThreadPoolExecutor(len(lanes) or 1) as pool:
            futures = {lane: pool.submit(ask_lane, lane) for lane in lanes}
        answers = {}
        for lane, future in futures.items():
            try:
                answers[lane] = future.result()
            except TfxError as failure:
                self.absent[lane] = failure
        return answers

    def first_round(self, ask_lane: Callable[[str], T]) -> dict[str, T]:
        """Like `each`, but the run fails if nobody answers, and is labelled if only one vendor does."""
        answers = self.each(ask_lane)
        if not answers:
            raise self._absence_error("failed")
        if len(self.vendors(answers)) == 1:
            self.ctx.run.notice(f"not independent: only one vendor answered ({', '.join(answers)})")
        return answers

    def request(self, step: str, role: str, lane: str, task: str, **material: str | None) -> JobRequest:
        """Build a job whose step name has a hash of its text, since a resumed run may ask different questions.

        So rewording `task`, or a key of `material`, makes a run from before that change repeat the job on resume.
        """
        digest = hashlib.sha256(repr((task, material)).encode()).hexdigest()[:6]
        return job_request(
            self.ctx, f"{step}-{lane}-{digest}", role, lane=lane, task=task, cwd=self.worktree, **material
        )

    def ask(self, request: JobRequest, schema: Mapping[str, Any], build: Callable[[dict[str, Any]], T]) -> T:
        return ask(self.ctx, request, schema, build)[0]

    def ask_for_text(self, request: JobRequest) -> str:
        """An answer in prose."""
        job = self.ctx.work(request)
        if job.error:
            raise NoAnswer(job.error.message, fix=job.error.fix)
        return answer_of(job)

    def require_all_answered(self) -> None:
        """Ends the run as partial if a lane was absent. Call it last, once the report is saved."""
        if self.absent:
            raise self._absence_error("partial")

    def _absence_error(self, status: Literal["failed", "partial"]) -> NotDone:
        reasons = "; ".join(failure.message for failure in self.absent.values())
        fixes = "; ".join(dict.fromkeys(failure.fix for failure in self.absent.values()))
        message = f"no vote from {', '.join(self.absent)}: {reasons}"
        return NotDone(status, message, fix=f"{fixes}; `tfx resume {self.ctx.run.id}` asks only for what is missing")


def ask_lead(council: Council, kind: type[T], ask_lane: Callable[[str], T]) -> T:
    """Ask the lead, or the next lane if it fails. The answer is journalled, so a resumed run keeps the same one."""

    def first_answer() -> T:
        answers: dict[str, T] = {}
        while council.present and not answers:
            answers = council.each(ask_lane, [council.lead])
        # With nobody left, the round fails the run and names them all.
        return next(iter((answers or council.first_round(ask_lane)).values()))

    return council.ctx.run.step("opening", kind, first_answer)


def pick_reviewers(
    draft: Draft, params: P, *, wanted: bool = True, needs: str = "--deep", files_only: bool = False
) -> P:
    """The params with their council, if one is `wanted`. `needs` is the flag that asks for one."""
    params = dataclasses.replace(params, lead=params.lead and draft.usable_lane(params.lead))
    if not wanted:
        if params.lanes or params.cli_set:
            message = "--cli-set and --lanes choose several lanes, and this asks one"
            raise Misuse(message, fix=f"add {needs}, or name the one lane with --cli")
        return params
    reads = draft.request.access == "read"
    if reads and draft.request.lane:
        raise Misuse("this asks several lanes, and --cli names one", fix="name them with --lanes instead")
    draft.council_lanes = _named_lanes(draft, params) or _default_lanes(draft, params.cli_set, files_only)
    return dataclasses.replace(params, lanes=draft.council_lanes)


def _named_lanes(draft: Draft, params: CouncilParams) -> list[str]:
    """A named lane that is not available stays in the council, so that its absence makes the run partial."""
    if params.cli_set == "custom" and not params.lanes:
        raise Misuse("--cli-set custom names no lanes", fix="add --lanes claude,codex")
    if params.lanes and params.cli_set not in (None, "custom"):
        raise Misuse(f"--lanes does not go with --cli-set {params.cli_set}", fix="drop one of them")
    named = list(dict.fromkeys(lane_name(name, draft.lanes.settings) for name in params.lanes))
    if len(named) > MAX_LANES:
        raise Misuse(f"--lanes names {len(named)} lanes", fix=f"name 1 to {MAX_LANES}, as in --lanes claude,codex")
    return named


def _default_lanes(draft: Draft, cli_set: str | None, files_only: bool) -> list[str]:
    available, role, wanted = draft.lanes, draft.request.role, ["codex", "claude"]
    if cli_set in (None, "triad"):
        agy = available.options(role, "antigravity")[0]
        wanted.append("gemini" if files_only or _is_lasting(available.obstacle(agy, named=False)) else "antigravity")
    chosen, missing = [], []
    for lane in wanted:
        passed: list[Obstacle] = []
        next(usable(available.options(role, lane), available, passed, named=False, extra=True), None)
        if passed and _is_lasting(passed[0]):
            missing += passed
        else:
            chosen.append(lane)
    reasons = "; ".join(obstacle.reason for obstacle in missing)
    if not chosen:
        raise NoLane(f"no lane can take this: {reasons}", fix="; or ".join(obstacle.fix for obstacle in missing))
    if missing:
        draft.notices.append(f"{reasons}; asked only {' and '.join(chosen)}")
    return chosen


def _is_lasting(obstacle: Obstacle | None) -> bool:
    return obstacle is not None and obstacle.until is None


def distinct_names(given: Iterable[str], least: int) -> list[str]:
    """Put each name on one line, and drop repeats in any case. Raises ValueError if there are too few or too many."""
    found: dict[str, str] = {}
    for name in given:
        if name.strip():
            found.setdefault(name_key(name), " ".join(name.split()))
    if not least <= len(found) <= MAX_NAMES:
        raise ValueError(f"a list needs {least} to {MAX_NAMES} different names, not {len(found)}")
    if any(len(name) > _MAX_NAME_CHARS for name in found.values()):
        raise ValueError(f"a name is over {_MAX_NAME_CHARS} characters")
    return list(found.values())


def name_key(name: str) -> str:
    return " ".join(name.split()).casefold()


def names_in_flag(flag: str, names: Iterable[str], least: int, fix: str) -> list[str]:
    try:
        return distinct_names(names, least)
    except ValueError as error:
        raise Misuse(f"{flag}: {error}", fix=fix) from None


def compare_statements(council: Council, lane: str, pairs: Sequence[Pair]) -> dict[Pair, Relation]:
    """`lane` wrote the second of each pair, and is not told who wrote the first."""
    shown = [{"id": n, "yours": own.text, "other": other.text} for n, (other, own) in enumerate(pairs)]
    request = council.request("compare", "verifier", lane, _COMPARE, pairs=json.dumps(shown, ensure_ascii=False))
    said = {pair["id"]: pair.get("relation", "differs") for pair in council.ask(request, _RELATIONS, dict)["pairs"]}
    return {pair: said[n] for n, pair in enumerate(pairs) if n in said}
