"""Making a release. It is tested and built in a worktree of its own, so a failure leaves the checkout as it was."""

import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfx_plugin.flows.releasing.release import Release, position
from tfx_plugin.git import commits
from tfx_plugin.git.command import git
from tfx_plugin.runs import environment
from tfx_plugin.state import executables, paths
from tfx_plugin.state.errors import TfxError

TESTS = ".ci/run"
_BUILD = "scripts/dev tools hatchling build --directory"


def ship(release: Release, say: Callable[[str], None]) -> list[str]:
    """The paths of what was built."""
    folder = Path(paths.private_state_dir("releases", release.tag))
    dist = folder / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    with _worktree(release, folder) as tree:
        for name, text in release.edits.items():
            (tree / name).write_text(text, encoding="utf-8", newline="")
        git(tree, "add", "--all")
        git(tree, "commit", "--allow-empty", "--message", f"Release {release.version}")
        commit = commits.text(git(tree, "rev-parse", "HEAD"))
        for step, command in {"tests": TESTS, "build": f"{_BUILD} {shlex.quote(str(dist))}"}.items():
            log = folder / f"{step}.log"
            say(f"running the {step}; see {log}")
            if not _passes(command, tree, log):
                raise TfxError(f"the {step} failed, so nothing was released", fix=f"mend what {log} reports")
        built = sorted(map(str, dist.iterdir()))
        _land(release, commit)
    return built


@contextmanager
def _worktree(release: Release, folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tree = Path(scratch, "triflux")
        git(release.root, "worktree", "add", "--detach", str(tree), release.commit)
        try:
            yield tree
        finally:
            git(release.root, "worktree", "remove", "--force", str(tree))


def _passes(command: str, tree: Path, log: Path) -> bool:
    with log.open("wb") as out:
        argv, env = executables.shell_line(command), environment.inherited()
        return subprocess.call(argv, cwd=tree, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out) == 0


def _land(release: Release, commit: str) -> None:
    if position(release.root) != (release.branch, release.commit):
        raise TfxError("the checkout moved while the tests ran, so nothing was released", fix="ship again")
    git(release.root, "tag", "--annotate", "--message", f"triflux {release.version}", release.tag, commit)
    try:
        git(release.root, "merge", "--ff-only", commit)
    except TfxError:
        git(release.root, "tag", "--delete", release.tag)
        raise
