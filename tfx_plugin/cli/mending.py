"""Commands that mend code under its check: qa and deslop."""

from typing import Any

from tfx_plugin.cli import work
from tfx_plugin.cli.output import Output, command


@command()
@work.task
@work.worker
@work.launching
def qa(**given: Any) -> Output:
    """Run the check, have its failures fixed, and run it again, for three rounds at most.

    TASK is optional, and tells the worker what to look at.
    """
    flags = work.with_task(given)
    task = f"Make the check pass by mending the code. {flags['task']}".strip()
    return work.launch(flags | {"flow": "qa", "task": task, "role": flags["role"] or "executor"})
