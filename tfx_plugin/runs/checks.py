"""Running the check: the user's own command, with the user's own rights."""

import dataclasses
from pathlib import Path

from tfx_plugin.config.settings import Limits
from tfx_plugin.runs import environment
from tfx_plugin.runs.children import Child, run_child
from tfx_plugin.runs.records import Check, CheckResult
from tfx_plugin.runs.run import Run
from tfx_plugin.state import programs

COMMAND_NOT_FOUND = 127
_STOPPED = 124


def run_command(run: Run, step: str, check: Check, limits: Limits) -> CheckResult:
    run.stop_if_cancelled()
    run.log(f"running {check.command}")
    name = run.qualified(step)
    log = run.record.folder / f"{name}.log"
    log.unlink(missing_ok=True)
    # pipefail, or `pytest | tail` would pass whatever the tests do.
    argv = programs.shell_line(check.command)
    child = Child(f"{run.id}.{name}", argv, Path(check.cwd), environment.inherited() | run.env, stdout=log, stderr=log)
    # A check may be silent from start to end.
    ending = run_child(child, dataclasses.replace(limits, start_seconds=0), keep_going=lambda: not run.is_cancelled())
    run.stop_if_cancelled()
    if ending.interruption:
        with log.open("a", encoding="utf-8") as file:
            file.write(f"\n[stopped by triflux: it {ending.interruption.message}]\n")
    result = CheckResult(check.command, _STOPPED if ending.interruption else ending.exit_code, ending.seconds, str(log))
    run.log(f"{step} passed" if result.passed else f"{step} failed with exit {result.exit_code}; see {log}")
    return result
