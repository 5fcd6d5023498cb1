"""Several lanes asked at once, none seeing another's answer. A lane that gives no answer has no vote, and is named."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypeVar

from tfx_plugin.flows.work.orders import order, said
from tfx_plugin.runs.answers import NoAnswer, ask
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state.errors import TfxError

T = TypeVar("T")


class Council:
    def __init__(self, crew: Crew, worktree: Path | None = None) -> None:
        """It reads in `worktree`, or else in the user's folder."""
        self.crew, self.lanes, self.worktree = crew, crew.run.request.voices, worktree
        self.absent: dict[str, TfxError] = {}

    @property
    def present(self) -> list[str]:
        return [lane for lane in self.lanes if lane not in self.absent]

    @property
    def lead(self) -> str:
        """The lane that frames and sums up."""
        named = self.crew.run.request.lead
        if named and named not in self.absent:
            return named
        return "claude" if "claude" in self.present else (self.present or self.lanes)[0]

    def vendors(self, lanes: Iterable[str]) -> set[str]:
        return {self.crew.roster.vendor(lane) for lane in lanes}

    def each(self, speak: Callable[[str], T], lanes: Sequence[str] | None = None) -> dict[str, T]:
        """What each lane gives, by default each that has not failed yet. One that raises TfxError is absent."""
        lanes = self.present if lanes is None else lanes
        with ThreadPoolExecutor(len(lanes) or 1) as pool:
            futures = {lane: pool.submit(speak, lane) for lane in lanes}
        answers = {}
        for lane, future in futures.items():
            try:
                answers[lane] = future.result()
            except TfxError as failure:
                self.absent[lane] = failure
        return answers

    def first_round(self, speak: Callable[[str], T]) -> dict[str, T]:
        """Like `each`, but the run fails if nobody answers, and is labelled if only one vendor does."""
        answers = self.each(speak)
        if not answers:
            raise self._shortfall("failed")
        if len(self.vendors(answers)) == 1:
            self.crew.run.notice(f"not independent: only one vendor answered ({', '.join(answers)})")
        return answers

    def order(self, step: str, role: str, lane: str, task: str, **material: str | None) -> Order:
        """A resumed run may hear a lane that was absent, and so ask other questions: the step is named by its own."""
        digest = hashlib.sha256(repr((task, material)).encode()).hexdigest()[:6]
        return order(self.crew, f"{step}-{lane}-{digest}", role, lane=lane, task=task, cwd=self.worktree, **material)

    def ask(self, asking: Order, schema: Mapping[str, Any], build: Callable[[dict[str, Any]], T]) -> T:
        return ask(self.crew, asking, schema, build)[0]

    def hear(self, asking: Order) -> str:
        """An answer in prose."""
        job = self.crew.work(asking)
        if job.error:
            raise NoAnswer(job.error.message, fix=job.error.fix)
        return said(job)

    def adjourn(self) -> None:
        """Call it last, once the report is left."""
        if self.absent:
            raise self._shortfall("partial")

    def _shortfall(self, status: Literal["failed", "partial"]) -> NotDone:
        reasons = "; ".join(failure.message for failure in self.absent.values())
        fixes = "; ".join(dict.fromkeys(failure.fix for failure in self.absent.values()))
        message = f"no vote from {', '.join(self.absent)}: {reasons}"
        return NotDone(status, message, fix=f"{fixes}; `tfx resume {self.crew.run.id}` asks only for what is missing")
