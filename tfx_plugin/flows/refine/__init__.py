"""Fixing technical debt: read the code by region, rank the plans, and apply the best one at a time on a branch."""

import itertools
from collections.abc import Iterator, Sequence

from tfx_plugin.flows import COUNCIL_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.flows.refine.apply import try_plan
from tfx_plugin.flows.refine.plans import PlanResult, RefinePlan, Survey, rank, survey
from tfx_plugin.flows.refine.scope import Budget, RefineParams, Region, prepare
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.records import CheckResult, Proof
from tfx_plugin.runs.run import NotDone, save_report
from tfx_plugin.runs.worktrees import base_ref_of, open_worktree, remove_worktree
from tfx_plugin.state.text import some_of
from tfx_plugin.steps.proof import prover_in_worktree
from tfx_plugin.templates.render import render

_OVER_BUDGET = PlanResult("not tried", "the budget ran out")


def run_flow(ctx: RunContext, params: RefineParams) -> None:
    # The check is run on the branch, so it must not be run again in the user's tree.
    ctx.tree.is_unproven = False
    _Refine(ctx, params).execute()


class _Refine:
    def __init__(self, ctx: RunContext, params: RefineParams) -> None:
        self.run = run = ctx.run
        self.params = params
        self.budget = Budget(run, self.params.budget)
        self.ctx = RunContext(run, ctx.lanes, self.budget.run_job)
        self.tip = run.step("base", str, base_ref_of(run.record).catch_up)
        self.regions = run.step("regions", list[Region], lambda: self.params.regions(run.root))
        self.surveys: list[Survey] = []
        self.results: dict[str, PlanResult] = {}

    @property
    def plans(self) -> list[RefinePlan]:
        return rank(plan for found in self.surveys for plan in found.remedies)

    def execute(self) -> None:
        check, proofs = self._survey(), []
        try:
            for result in self._apply_the_best():
                self.tip, check = result.commit or self.tip, result.check or check
                proofs += [result.proof or Proof("passing")] if result.commit else []
        finally:
            proof = _combined(proofs)
            self.run.update(check=check, proof=proof.shortened(), verified=proof.level != "none" if proofs else None)
            self._report()
        self._require_complete()

    def _open(self, name: str, start: str) -> Worktree:
        return open_worktree(self.run, name, start, self.ctx.lanes.settings.limits)

    def _survey(self) -> CheckResult:
        """Read the regions. Returns the check's pass on the untouched code, without which a failure proves nothing."""
        run, worktree = self.run, self._open("survey", self.tip)
        affordable = self.regions[: self.params.affordable_regions(len(self.params.lanes))]
        self.budget.held_back = self.params.reserve
        try:
            before = prover_in_worktree(self.ctx, worktree, self.tip).required_baseline(must_pass=True)
            self.surveys = survey(self.ctx, self.params, affordable, worktree.path, self.tip)
        finally:
            remove_worktree(run, worktree)
        self.budget.held_back = 0
        assert before
        return before.result

    def _apply_the_best(self) -> Iterator[PlanResult]:
        run = self.run
        for number in range(1, self.params.max_plans + 1):
            name = f"plan-{number}"
            waiting = {r.id: r for r in self.plans if r.id not in self.results and not r.is_only_reported}
            # The choice is journalled, since a resumed run may find better plans in a region that had failed.
            chosen = run.store.step(run.id, f"{name}-chosen")
            if not chosen and (self.budget.is_spent or not waiting):
                self.results |= dict.fromkeys(
                    itertools.islice(waiting, self.params.max_plans - number + 1), _OVER_BUDGET
                )
                return
            plan = waiting[chosen or next(iter(waiting))]
            run.store.save_step(run.id, f"{name}-chosen", plan.id)
            total = min(self.params.max_plans, number - 1 + len(waiting))
            run.log(f"plan {number} of {total}, {self.budget.spent} of {self.budget.limit} jobs spent: {plan.title}")
            self.results[plan.id] = result = self._try(name, plan)
            run.log(f"plan {number} of {total} {result.status}: {result.reason or plan.title}")
            yield result

    def _try(self, name: str, plan: RefinePlan) -> PlanResult:
        result = self.run.step(
            f"{name}-fate", PlanResult, lambda: try_plan(self.ctx, name, self.params.kind, plan, self.tip)
        )
        if commit := result.commit:
            self.run.step(f"{name}-kept", bool, lambda: self._keep(commit))
        return result

    def _keep(self, commit: str) -> bool:
        self._open("refine", commit).fast_forward(commit)
        self.run.notice(f"your tree is untouched; `tfx merge {self.run.id}` lands the branch")
        return True

    def _result_of(self, plan: RefinePlan) -> PlanResult:
        if plan.is_only_reported:
            return PlanResult("reported", "it needs a change to code")
        return self.results.get(plan.id, PlanResult("not tried"))

    def _report(self) -> None:
        plans = [
            vars(plan)
            | vars(self._result_of(plan))
            | {"return_on_effort": round(plan.return_on_effort, 2), "findings": [f.id for f in plan.findings]}
            for plan in self.plans
        ]
        failures = [found.failure for found in self.surveys]
        failures += ["beyond the budget"] * (len(self.regions) - len(failures))
        regions = [
            {"name": region.name, "files": len(region.files), "unread": failure}
            for region, failure in zip(self.regions, failures, strict=True)
        ]
        findings = [finding for found in self.surveys for finding in found.findings]
        fields = {"plans": plans, "regions": regions, "findings": findings, "budget": self.budget.limit}
        text = render("reports/refine", title=self.run.record.title, spent=self.budget.spent, **fields)
        save_report(self.run, text, fields)

    def _require_complete(self) -> None:
        if failures := [found.failure for found in self.surveys if found.failure]:
            message = f"{len(failures)} of {len(self.surveys)} regions were not settled"
            raise NotDone("partial" if len(failures) < len(self.surveys) else "failed", message, fix=failures[0])
        unread = [f"reading {region.name}" for region in self.regions[len(self.surveys) :]]
        untried = [f"'{plan.title}'" for plan in self.plans if self._result_of(plan) == _OVER_BUDGET]
        if left := untried + unread:
            message = f"the budget of {self.budget.limit} jobs left undone: {some_of(left, 4)}"
            raise NotDone("partial", message, fix="merge what there is, then refine those paths, or raise --budget")


def _combined(proofs: Sequence[Proof]) -> Proof:
    """The branch is only as well proven as its weakest commit."""
    if not proofs:
        return Proof()
    return Proof(
        level=min((proof.level for proof in proofs), key=("none", "reviewed", "passing", "tested", "fixed").index),
        fixed=[test for proof in proofs for test in proof.fixed],
        still_failing=proofs[-1].still_failing,
        no_longer_run=[test for proof in proofs for test in proof.no_longer_run],
        added=[test for proof in proofs for test in proof.added],
        flaky=sorted({test for proof in proofs for test in proof.flaky}),
    )


FLOW = Flow(
    run=run_flow,
    params=RefineParams,
    prepare=prepare,
    access="write",
    check="required",
    worktrees=True,
    accepts=(WORKER_FLAGS - {"dollars"}) | COUNCIL_FLAGS | {"lead", "budget", "max_plans"},
    role="cleanup",
    argument="code|docs|integrity [PATH]... [FOCUS]",
    skill="tfx-refine",
    help="""Find technical debt that two vendors agree on, and fix the most worthwhile on a branch, one commit per plan.

    code looks at the architecture and for antipatterns. docs compares the text with the code, and changes no code.
    integrity finds bad states that the program can reach, and adds tests for them. `tfx merge` lands the branch.
    """,
)
