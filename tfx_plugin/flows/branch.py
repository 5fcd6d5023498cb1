"""One worker and the check, on a branch of its own. The user's tree is not touched."""

from tfx_plugin.flows import FLEET_FLAGS, RETRY_FLAGS, WORKER_FLAGS, Flow
from tfx_plugin.runs.branch_runs import BranchParams
from tfx_plugin.steps.branch_work import prepare_branch, work_on_branch

FLOW = Flow(
    run=work_on_branch,
    params=BranchParams,
    prepare=prepare_branch,
    access="write",
    check="optional",
    worktrees=True,
    accepts=WORKER_FLAGS | RETRY_FLAGS | FLEET_FLAGS | {"no_baseline", "branch_name", "open_pr"},
    takes_ladder=True,
)
