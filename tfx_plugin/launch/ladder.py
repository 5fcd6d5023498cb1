"""Which models `--retry ladder` tries, and in what order."""

import dataclasses
import math
from collections.abc import Sequence

from tfx_plugin.routing.roles import Candidate, Obstacle, price_of, role_table, usable
from tfx_plugin.runs import stats
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import Draft

ENOUGH_RUNS = 5


def ladder_for(draft: Draft) -> list[Candidate]:
    request, available = draft.request, draft.lanes
    rungs = [rung for option in available.options(request.role, request.lane) for rung in _rungs(option, available)]
    rungs = sorted(dict.fromkeys(rungs), key=lambda rung: _list_price(rung, available))
    passed: list[Obstacle] = []
    # One at a time, as the run will ask: in a list, only the first may bill by the token without an opt-in.
    allowed = [rung for rung in rungs if any(usable([rung], available, passed, named=request.lane is not None))]
    reasons = dict.fromkeys(obstacle.reason for obstacle in passed if not obstacle.expected)
    if allowed and reasons:
        draft.notices.append(f"left off the ladder: {'; '.join(reasons)}")
    ordered = by_record(allowed or rungs, stats.efforts(draft.root))
    if ordered != (allowed or rungs):
        names = ", ".join(rung.model_name for rung in ordered)
        draft.notices.append(f"by this repository's record, the ladder is {names}")
    return ordered


def _rungs(option: Candidate, available: AvailableLanes) -> list[Candidate]:
    """A lane whose model the user has set offers only that one."""
    if option.pinned:
        return [option]
    lane, table = available.settings.lanes[option.lane], role_table()
    profiles = {name: table.profiles[lane.cli][name] for name in table.ladder[lane.cli]}
    return [
        dataclasses.replace(
            option, profile=name, model=profile.model, effort=lane.effort or profile.effort, pinned=True
        )
        for name, profile in profiles.items()
    ]


def _list_price(rung: Candidate, available: AvailableLanes) -> float:
    if available.is_local(rung.lane):
        return 0
    price = price_of(rung.model, or_alias=True)
    return price.input + price.output if price else math.inf


def by_record(rungs: Sequence[Candidate], efforts: Sequence[stats.Effort]) -> list[Candidate]:
    """Those with enough of a record change places among themselves, by what a proven task has cost on each."""
    costs = {rung: cost for rung in rungs if (cost := _cost_per_proven(rung, efforts)) is not None}
    ranked = iter(sorted(costs, key=costs.__getitem__))
    return [next(ranked) if rung in costs else rung for rung in rungs]


def _cost_per_proven(rung: Candidate, efforts: Sequence[stats.Effort]) -> float | None:
    price = price_of(rung.model, or_alias=True)
    names = {rung.model, *(price.models if price else ())}
    own = [effort for effort in efforts if effort.lane == rung.lane and effort.model in names]
    judged = [effort for effort in own if effort.was_judged and effort.cost.dollars is not None]
    if len(judged) < ENOUGH_RUNS:
        return None
    kept = sum(effort.is_proven and not effort.is_undone for effort in judged)
    return sum(effort.cost.known_dollars for effort in judged) / kept if kept else math.inf
