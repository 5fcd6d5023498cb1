"""A worker writes the change's proposal, specs, design and tasks, until OpenSpec accepts them."""

from tfx_plugin.flows.tx import openspec, steps
from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import Setback, by_check, persist
from tfx_plugin.runs.crew import Crew

_TASK = (
    "Plan the goal as an OpenSpec change: write each artifact that the instructions describe, in their order, or "
    "revise it if it is there. Implement nothing. You cannot run `openspec`: read openspec/specs/ instead, and "
    "triflux validates what you write. List only tasks that can be finished in this repository, without a network."
)


def flow(crew: Crew) -> None:
    run, request = crew.run, crew.run.request
    with steps.committing(crew, "Plan") as tx:

        def judge(label: str) -> Setback | None:
            if openspec.tasks(run.root, tx.slug).are_planned:
                return by_check(crew, request.check)(label)
            return Setback("the plan has no tasks", "Write them as `- [ ]` lines.", "run `tfx tx plan` again")

        instructions = run.step("instructions", str, lambda: openspec.planning_instructions(run.root, tx.slug))
        material = {"goal": tx.goal, "openspec_instructions": instructions, "check_that_must_pass": None}
        persist(crew, order(crew, "plan", request.role, lane=request.lane, task=_TASK, cwd=None, **material), judge)
