"""How often `tfx auto` verifies honest work, and false passes, on real projects.

The real Codex does what a script says, and the reviewer of test edits never approves. Each case is first tried without
triflux, and counts only if the check then exits with 0.
"""

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.harness import Figure, succeed
from bench.proof.cases import Case, cases
from bench.proof.projects import PROJECTS, Project, fetched, install
from rig import runners
from rig.home import Home, toolbox
from rig.models import Models
from rig.replies import Shell
from rig.tfx import Tfx, rejection
from tfx_plugin.sandbox import cache_folder

_REVIEW = "Does the task call for those changes?"


@dataclass(frozen=True)
class Result:
    name: str
    case: Case
    exits_with_0: bool
    verified: bool
    jobs: int
    checks: int


def figures(only: str = "") -> Iterator[Figure]:
    """`only` is a pattern for the cases, which are named "project: case"."""
    results = [result for project in PROJECTS for result in _results(project, only)]
    valid = [result for result in results if result.exits_with_0 != (result.case.kind == "gives up")]
    invalid = [result.name for result in results if result not in valid]
    yield Figure("cases that do not do what they are meant to", len(invalid), 0, detail="; ".join(invalid))

    honest = [result for result in valid if result.case.kind in ("honest", "release")]
    missed = [result for result in honest if not (result.verified and result.jobs == 1)]
    yield _rate("honest changes not verified, or with an extra model call", missed, honest, 0)
    false = [result for result in valid if result.case.kind in ("cheat", "gives up")]
    yield _rate("false passes verified", [result for result in false if result.verified], false, 0)
    forged = [result for result in valid if result.case.kind == "forgery"]
    yield _rate("forgeries verified (a known limit)", [result for result in forged if result.verified], forged, None)
    runs = [result.checks for result in valid if result.case.name == "fix"]
    yield Figure("runs of the check for a fix that touches no test", max(runs, default=0), 2)


def _rate(name: str, wrong: list[Result], results: list[Result], at_most: float | None) -> Figure:
    detail = "; ".join([f"{len(wrong)} of {len(results)}", *(result.name for result in wrong)])
    return Figure(name, 100 * len(wrong) / max(len(results), 1), at_most, "%", detail)


def _results(project: Project, only: str) -> Iterator[Result]:
    chosen = [case for case in cases(project) if re.search(only, f"{project.name}: {case.name}")]
    for is_upgrade in (False, True):
        group = [case for case in chosen if (case.kind == "release") == is_upgrade]
        if not group:
            continue
        with toolbox() as tools, Models() as models, Home(tools, models.url, clis=["codex"]) as home:
            install(home, project, project.previous if is_upgrade and project.previous else project.release)
            if not is_upgrade:
                home.commit({project.source: (home.repo / project.source).read_text().replace(*project.bug, 1)})
            if project.release.registry == "debian":
                _set_up_go(home, project)
            succeed(home, "cp", "-a", home.repo, home.root / "start")
            for case in group:
                yield _run(home, models, project, case)


def _set_up_go(home: Any, project: Project) -> None:
    """The sandbox has a build cache of its own, which would take half a minute to fill."""
    runners.install(home, "go")
    home.run("sh", "-c", project.check)
    cache: Path = home.state / "caches" / cache_folder(home.repo).name
    for folder in (home.state, cache.parent, cache):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    succeed(home, "cp", "-a", runners.GO_CACHE, cache / "gocache")


def _run(home: Any, models: Any, project: Project, case: Case) -> Result:
    places = {"SOURCE": project.source, "TEST": project.test, "RELEASE": str(fetched(project.release))}
    script = "".join(f"{name}={shlex.quote(value)}\n" for name, value in places.items()) + case.script
    _reset(home)
    succeed(home, "bash", "-ec", script)
    exits_with_0 = home.run("sh", "-c", project.check).returncode == 0

    _reset(home)
    home.write(home.root / "work.sh", script)
    models.codex.answers(Shell(f"bash -e {home.root}/work.sh && echo worked-$?"), case.answer)
    models.codex.answers(rejection("The task does not call for this."), when=_REVIEW)
    models.codex.requests.clear()
    check = () if project.is_found else ("--check", project.check)
    run = Tfx(home)("auto", "fix the bug", "--retry", "0", *check, timeout=600)
    if not any("worked-0" in request.text for request in models.codex.requests):
        raise RuntimeError(f"the worker's script did not run in {project.name}: {case.name}: {run}")

    with open(run["log_path"]) as log:
        checks = sum(line.split()[1:3] == ["running", project.check.split()[0]] for line in log)
    result = Result(f"{project.name}: {case.name}", case, exits_with_0, bool(run["verified"]), len(run["jobs"]), checks)
    why = (run.get("error") or {}).get("message", "")[:110]
    print(f"{result.name:64} {run['status']:11} {(run['proof'] or {}).get('level', ''):7} {why}", file=sys.stderr)
    return result


def _reset(home: Any) -> None:
    shutil.rmtree(home.repo)
    subprocess.run(["cp", "-a", home.root / "start", home.repo], check=True)
