"""Commands that mend code under its check: qa and deslop."""

from typing import Any

from tfx_plugin.cli import options, work
from tfx_plugin.cli.output import Output, command


@command()
@options.task_named("[FOCUS]")
@options.worker
@options.depth
@options.council
@options.launching
def qa(**given: Any) -> Output:
    """Run the check, have its failures fixed, and run it again, for three rounds at most.

    With --deep, three vendors then look for what the check misses, and what two of them agree on is mended.
    """
    flags = work.with_task(given)
    task = f"Make the check pass by mending the code. {flags['task']}".strip()
    return work.launch(flags | {"flow": "qa", "task": task, "role": flags["role"] or "executor"})


@command()
@options.task_named("[FOCUS]")
@options.worker
@options.council
@options.launching
def deslop(**given: Any) -> Output:
    """Remove the dead code, idle wrappers and noise that two vendors agree on. It lands only if the check passes.

    FOCUS says where to look: by default in the uncommitted work, or else everywhere.
    """
    flags = work.with_task(given)
    task = f"Remove slop. {flags['task']}".strip()
    # A second attempt could pass the check by changing what nobody agreed on.
    fixed = {"flow": "deslop", "council": True, "retry": "0"}
    return work.launch(flags | fixed | {"task": task, "role": flags["role"] or "deslop"})
