"""Commits and merges that are made apart from the user's index, branch and working files."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git.command import (
    as_text,
    cache_patterns,
    feed_git,
    git,
    installed_packages_among,
    join_paths,
    split_paths,
)
from tfx_plugin.state.errors import Misuse

IDENTITY = ("-c", "user.name=triflux", "-c", "user.email=triflux@localhost", "-c", "commit.gpgSign=false")
_OLDEST_GIT = (2, 38)  # The first whose merge-tree merges.


@dataclass(frozen=True)
class Merged:
    commit: str | None
    conflicts: list[str]


def require_merging(root: Path) -> None:
    version = as_text(git(root, "version")).split()[2]
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_GIT:
        raise Misuse(f"merging apart from your tree needs git 2.38 or newer, and this is {version}", fix="update git")


def resolve(root: Path, name: str, *git_options: str) -> str | None:
    return as_text(git(root, *git_options, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", ok=(0, 1))) or None


def contains(root: Path, commit: str, part: str) -> bool:
    return not git(root, "rev-list", "--max-count=1", part, f"^{commit}", "--")


def differing(root: Path, old: str, new: str, *options: str) -> list[str]:
    return split_paths(git(root, "diff-tree", "-r", "-z", "--name-only", *options, old, new))


def commit(root: Path, tree: str, parents: Sequence[str], message: str) -> str:
    """Commit the tree. If the only parent already has this tree, return that parent."""
    if len(parents) == 1 and as_text(git(root, "rev-parse", f"{parents[0]}^{{tree}}")) == tree:
        return parents[0]
    return as_text(git(root, *IDENTITY, "commit-tree", tree, *(f"-p{parent}" for parent in parents), "-m", message))


def merge(root: Path, ours: str, theirs: str, message: str) -> Merged:
    output = git(root, "merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, ok=(0, 1))
    # A clean merge prints only its tree. Otherwise paths follow, then an empty field and git's remarks.
    tree, *rest = split_paths(output)
    if rest:
        return Merged(None, rest[: rest.index("")] or ["(a renamed folder)"])
    return Merged(commit(root, tree, [ours, theirs], message), [])


def stage_all(folder: Path, *git_options: str, index: Path | None = None, leaving: Sequence[str] = ()) -> str:
    """Stage all that is neither ignored, a tool's cache nor a nested repository, and return the tree."""
    git(folder, *git_options, "add", "--update", index=index)
    if new := [name for name in untracked(folder, *git_options, index=index, leaving=leaving) if name[-1] != "/"]:
        feed_git(
            folder, join_paths(new), *git_options, "update-index", "--add", "--remove", "-z", "--stdin", index=index
        )
    return as_text(git(folder, *git_options, "write-tree", index=index))


def untracked(folder: Path, *git_options: str, index: Path | None = None, leaving: Sequence[str] = ()) -> list[str]:
    """`leaving` has paths, not patterns."""
    literal = ("--exclude=/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in leaving)
    others = ("ls-files", "-z", "--others", "--exclude-standard", *cache_patterns(), *literal)
    names = split_paths(git(folder, *git_options, *others, index=index))
    installed = installed_packages_among(folder, names)
    return [name for name in names if not name.startswith(installed)]


@contextlib.contextmanager
def staged_working_tree(root: Path) -> Iterator[tuple[str, Path]]:
    """The user's files as they are now: their tree, and a private index that describes them."""
    with tempfile.TemporaryDirectory(prefix="tfx-index-") as folder:
        index = Path(folder, "index")
        with contextlib.suppress(FileNotFoundError):
            # The modification time is copied too: git uses it to tell which entries it cannot trust.
            shutil.copy2(root / as_text(git(root, "rev-parse", "--git-path", "index")), index)
        yield stage_all(root, index=index), index
