"""The OpenSpec CLI. Workers have no network, so triflux runs it and hands on what it says."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import as_text, git
from tfx_plugin.runs.process import inherited_env
from tfx_plugin.state import paths, programs

PACKAGE = "@fission-ai/openspec@1.13.2"
FOLDER = "openspec"
_SECONDS = 300
_FIX = "fix the error above and run the command again"
_QUIET = ("OPENSPEC_TELEMETRY=0", "DO_NOT_TRACK=1", "OPENSPEC_NO_UPDATE_CHECK=1", "NO_COLOR=1")


@dataclass(frozen=True)
class Tasks:
    are_planned: bool
    left: list[str]
    instructions: str


def validation(slug: str) -> list[str]:
    return _argv("validate", slug, "--type", "change", "--strict")


def validate(root: Path, slug: str) -> None:
    with _copy_of_folder(root) as copy:
        _output(validation(slug), root, copy, fix="correct the plan, by hand or with `tfx tx plan`")


def try_to_validate(root: Path, slug: str) -> subprocess.CompletedProcess[str]:
    with _copy_of_folder(root) as copy:
        return programs.run(validation(slug), name="OpenSpec", cwd=copy, env=_env(root), seconds=_SECONDS)


def planning_instructions(root: Path, slug: str) -> str:
    artifacts = json.loads(_ask(root, "status", "--change", slug, "--json"))["artifacts"]
    return "\n".join(_ask(root, "instructions", artifact["id"], "--change", slug) for artifact in artifacts)


def tasks(root: Path, slug: str) -> Tasks:
    answer = _ask(root, "instructions", "apply", "--change", slug, "--json")
    found = json.loads(answer)
    left = [task["description"] for task in found["tasks"] if not task["done"]]
    return Tasks(found["state"] != "blocked", left, answer)


def tree_with_new_change(root: Path, commit: str, slug: str, goal: str) -> str:
    setup = [] if _has_folder(root, commit) else [("init", "--tools", "none", ".")]
    return _tree_after(root, commit, [*setup, ("new", "change", slug, f"--description={goal}")])


def tree_with_change_archived(root: Path, commit: str, slug: str) -> str:
    return _tree_after(root, commit, [("archive", slug, "--yes", "--json")])


def _tree_after(root: Path, commit: str, commands: Sequence[Sequence[str]]) -> str:
    """The commands run on a copy of OpenSpec's folder, so they change nothing else, and never half of it."""
    with _scratch() as scratch:
        index, copy = Path(scratch, "index"), Path(scratch, "tree")
        copy.mkdir()
        in_copy = (f"--work-tree={copy}", "-c", "core.sparseCheckout=false")
        git(root, *in_copy, "read-tree", commit, index=index)
        if _has_folder(root, commit):
            git(root, *in_copy, "checkout", commit, "--", FOLDER, index=index)
        for command in commands:
            _output(_argv(*command), root, copy)
        git(root, *in_copy, "add", "--all", "--force", "--", FOLDER, index=index)
        return as_text(git(root, "write-tree", index=index))


def _has_folder(root: Path, commit: str) -> bool:
    return bool(git(root, "ls-tree", commit, FOLDER))


def _ask(root: Path, *args: str) -> str:
    with _copy_of_folder(root) as copy:
        return _output(_argv(*args), root, copy).replace(copy.as_posix(), root.as_posix())


@contextlib.contextmanager
def _copy_of_folder(root: Path) -> Iterator[Path]:
    with _scratch() as scratch:
        if (root / FOLDER).is_dir():
            shutil.copytree(root / FOLDER, Path(scratch, FOLDER), symlinks=True)
        yield Path(scratch).resolve()


def _scratch() -> tempfile.TemporaryDirectory[str]:
    """npx puts node_modules/.bin of its folder, and of those above, first on PATH. No worker can write these."""
    return tempfile.TemporaryDirectory(dir=paths.private_state_dir("openspec"))


def _output(argv: Sequence[str], root: Path, copy: Path, *, fix: str = _FIX) -> str:
    return programs.output(argv, name="OpenSpec", cwd=copy, env=_env(root), seconds=_SECONDS, fix=fix)


def _env(root: Path) -> dict[str, str]:
    """The user's PATH often has the project's .venv/bin or node_modules/.bin."""
    inside = [] if Path.home().is_relative_to(root) else [root]
    outside = [folder for folder in os.get_exec_path() if set(inside).isdisjoint(Path(folder).resolve().parents)]
    return inherited_env() | {"PATH": os.pathsep.join(filter(os.path.isabs, outside))}


def _argv(*args: str) -> list[str]:
    programs.require("npx", "Node.js")
    # With a prefix of ours, no .npmrc or node_modules above the folder has a say in which package runs.
    return ["env", *_QUIET, "npx", "--prefix", paths.private_state_dir("npx"), "--yes", PACKAGE, *args]
