"""Runs a command with reporting switched on, as a check does."""

import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from tfx_plugin.checks import reports


def reported(home, command, files=None, junit=None):
    """The report, its tests, the exit code and the log. The reporters' folder has an awkward name."""
    for name, content in (files or {}).items():
        home.write(home.repo / name, content)
    folder = Path(tempfile.mkdtemp(prefix="it's a földer ", dir=home.root))
    log, started = folder.with_suffix(".log"), time.time()
    prepared, env = reports.prepare(command, home.env, folder)
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        code = subprocess.run(prepared, shell=True, cwd=home.repo, env=env, timeout=200, **streams).returncode
    report = reports.read(folder, log, home.repo, command=command, junit=junit, started=started)
    print(log.read_text(), report)
    return SimpleNamespace(report=report, tests=report and report.tests, code=code, log=log.read_text())
