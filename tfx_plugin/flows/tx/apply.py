"""A worker carries out the plan, until the check passes and no task is left."""

from tfx_plugin.flows.tx import openspec, steps
from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import Setback, by_check, persist
from tfx_plugin.runs.crew import Crew
from tfx_plugin.state.errors import Misuse

_TASK = (
    "Carry out the OpenSpec change: read its context files, do each open task, and tick it (`- [x]`) once it is "
    "done. Mend what the objection names, if there is one, and any document that your work outdates. "
    "You cannot run `openspec`; do not archive the change."
)


def flow(crew: Crew) -> None:
    run, request = crew.run, crew.run.request
    with steps.committing(crew, "Apply") as tx:

        def judge(label: str) -> Setback | None:
            if setback := by_check(crew, request.check)(label):
                return setback
            left = openspec.tasks(run.root, tx.slug).left
            return Setback("tasks are still open", "\n".join(left), "run `tfx tx apply` again") if left else None

        tasks = openspec.tasks(run.root, tx.slug)
        if not tasks.are_planned:
            raise Misuse(f"{tx.slug} has no plan yet", fix="run `tfx tx plan`")
        material = {"goal": tx.goal, "openspec_instructions": tasks.instructions, "objection": tx.objection}
        persist(crew, order(crew, "apply", request.role, lane=request.lane, task=_TASK, cwd=None, **material), judge)
        tx.save(run.root, objection="")
