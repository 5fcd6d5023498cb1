"""The OpenSpec CLI. Workers have no network, so triflux runs it and hands on what it says."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import as_text, git
from tfx_plugin.runs.process import inherited_env
from tfx_plugin.state import paths, programs

PACKAGE = "@fission-ai/openspec@1.13.2"
FOLDER = "openspec"
_SECONDS = 300
_QUIET = ("OPENSPEC_TELEMETRY=0", "DO_NOT_TRACK=1", "OPENSPEC_NO_UPDATE_CHECK=1", "NO_COLOR=1")


@dataclass(frozen=True)
class Tasks:
    are_planned: bool
    left: list[str]
    instructions: str


def validation(slug: str) -> list[str]:
    return _argv("validate", slug, "--type", "change", "--strict")


def validate(root: Path, slug: str) -> None:
    _output(validation(slug), root, fix="correct the plan, by hand or with `tfx tx plan`")


def planning_instructions(root: Path, slug: str) -> str:
    artifacts = json.loads(_run(root, "status", "--change", slug, "--json"))["artifacts"]
    return "\n".join(_run(root, "instructions", artifact["id"], "--change", slug) for artifact in artifacts)


def tasks(root: Path, slug: str) -> Tasks:
    answer = _run(root, "instructions", "apply", "--change", slug, "--json")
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
    with tempfile.TemporaryDirectory(prefix="tfx-openspec-") as scratch:
        index, copy = Path(scratch, "index"), Path(scratch, "tree")
        copy.mkdir()
        in_copy = (f"--work-tree={copy}", "-c", "core.sparseCheckout=false")
        git(root, *in_copy, "read-tree", commit, index=index)
        if _has_folder(root, commit):
            git(root, *in_copy, "checkout", commit, "--", FOLDER, index=index)
        for command in commands:
            _run(copy, *command)
        git(root, *in_copy, "add", "--all", "--force", "--", FOLDER, index=index)
        return as_text(git(root, "write-tree", index=index))


def _has_folder(root: Path, commit: str) -> bool:
    return bool(git(root, "ls-tree", commit, FOLDER))


def _run(folder: Path, *args: str) -> str:
    return _output(_argv(*args), folder, fix="fix the error above and run the command again")


def _output(argv: Sequence[str], folder: Path, *, fix: str) -> str:
    return programs.output(argv, name="OpenSpec", cwd=folder, env=inherited_env(), seconds=_SECONDS, fix=fix)


def _argv(*args: str) -> list[str]:
    programs.require("npx", "Node.js")
    # With a prefix of ours, the project's .npmrc and node_modules have no say in which package runs.
    return ["env", *_QUIET, "npx", "--prefix", paths.private_state_dir("npx"), "--yes", PACKAGE, *args]
