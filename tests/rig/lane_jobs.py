"""Run one job through a lane's module and its real CLI, with no runner in between."""

import json
import subprocess
import tempfile
from pathlib import Path

from tfx_plugin.lanes import LaneJob, Transcript
from tfx_plugin.runs import job


def task_for(lane, home, **fields):
    defaults = {
        "binary": str(home.bin / lane.TRAITS.binary),
        "prompt": "Do the task.",
        "cwd": home.repo,
        "effort": None,
        "env": home.env,
        "scratch": Path(tempfile.mkdtemp(dir=home.root)),
    }
    return LaneJob(**defaults | fields)


def run_job(lane, task):
    """The transcript, with the lane's diagnosis as its `failure`."""
    launch = lane.launch(task)
    job._prepare_for_sandbox(task.scratch, launch)
    done = subprocess.run(
        launch.argv, input=launch.stdin, cwd=task.cwd, env=launch.env, capture_output=True, timeout=120
    )
    job._clear_sandbox_leftovers(task.scratch)
    print(done.stdout.decode(), done.stderr.decode())
    transcript = Transcript()
    for line in done.stdout.splitlines():
        lane.read_event(json.loads(line), transcript)
    transcript.failure = lane.diagnose(transcript, done.returncode, done.stderr.decode(), launch.env)
    return transcript
