"""Running `tfx` as the throwaway user, and a small broken repository to run it on."""

import json
import subprocess

from rig.home import PROJECT, until
from rig.replies import Write

TFX = PROJECT / "bin" / "tfx"
BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
CHECK = "python3 -B test_calc.py"
CALCULATOR = {"calc.py": BROKEN, "test_calc.py": "from calc import add\n\nassert add(2, 3) == 5, 'add is wrong'\n"}


def fix(home):
    return Write(str(home.repo / "calc.py"), FIXED)


def approval():
    return '```json\n{"approve": true, "reasons": "It holds."}\n```'


def rejection(reasons):
    return json.dumps({"approve": False, "reasons": reasons})


def split_into(*names, **needs):
    """A planner's answer, in which the prompt of subtask `a` is `make a`."""
    return json.dumps({"subtasks": [{"id": n, "prompt": f"make {n}", "depends_on": needs.get(n)} for n in names]})


class Result(dict):
    """What `tfx --json` printed, with its exit code."""

    def __init__(self, done):
        assert "Traceback" not in done.stderr, done.stderr
        assert done.stdout, done.stderr
        super().__init__(json.loads(done.stdout))
        self.exit_code = done.returncode

    def jobs(self, *fields):
        """One field of each job, or a tuple of several."""
        return [job[fields[0]] if len(fields) == 1 else tuple(job[field] for field in fields) for job in self["jobs"]]

    def noticed(self, text):
        return any(text in notice for notice in self["notices"])


class Tfx:
    def __init__(self, home):
        self.home = home

    def __call__(self, *args, **options):
        return Result(self.text(*args, "--json", **options))

    def text(self, *args, **options):
        return self.home.run(TFX, *args, **options)

    def spawn(self, *args, **options):
        """In the foreground of a shell of its own."""
        return subprocess.Popen(
            [TFX, *args, "--json"],
            cwd=self.home.repo,
            env=self.home.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            **options,
        )

    def configure(self, toml):
        self.home.write(".config/triflux/config.toml", toml)

    def leaves_no_process(self):
        return until(lambda: not self.home.processes(), seconds=10)
