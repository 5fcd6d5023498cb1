"""Commits and merges that are made apart from the user's index, branch and working files.

The user's untracked files are in none of these commits until a worker changes one. A merge then needs the file as it
was, so that goes into a commit without parents, its *original*, which both sides of the merge take as a parent.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tfx_plugin.git.command import (
    as_text,
    cache_patterns,
    feed_git,
    folders_above,
    git,
    git_config,
    installed_packages_among,
    join_paths,
    split_paths,
)
from tfx_plugin.state.errors import Misuse

IDENTITY = ("-c", "user.name=triflux", "-c", "user.email=triflux@localhost", "-c", "commit.gpgSign=false")
_OLDEST_GIT = (2, 38)  # The first whose merge-tree merges.
_ORIGINAL = "An untracked file as it was before triflux changed it"
_RAW_DIFF = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")
SUBMODULE, ABSENT = "160000", "000000"


class Entry(NamedTuple):
    mode: str
    id: str


class Change(NamedTuple):
    old: Entry
    new: Entry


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


def tree_of(root: Path, commit: str) -> str:
    return as_text(git(root, "rev-parse", f"{commit}^{{tree}}"))


def contains(root: Path, commit: str, part: str) -> bool:
    return not git(root, "rev-list", "--max-count=1", part, f"^{commit}", "--")


def current_branch(root: Path) -> str | None:
    return as_text(git(root, "symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).removeprefix("refs/heads/") or None


def remote_tip(root: Path, remote: str, branch: str) -> str:
    """Asks the remote. Empty if it has no such branch."""
    return as_text(git(root, "ls-remote", "--", remote, f"refs/heads/{branch}")).partition("\t")[0]


def checked_out_in(root: Path, branch: str) -> Path | None:
    folder = as_text(git(root, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"))
    return Path(folder).resolve() if folder else None


def differing(root: Path, old: str, new: str, *options: str) -> list[str]:
    old = with_originals(root, old, originals_in(root, [new], since=old))
    return split_paths(git(root, "diff-tree", "-r", "-z", "--name-only", *options, old, new))


def changes(root: Path, old: str, new: str, objects: Path | None = None) -> dict[str, Change]:
    return _parse_changes(git(root, *_RAW_DIFF, old, new, objects=objects))


def _parse_changes(output: bytes) -> dict[str, Change]:
    fields = split_paths(output)
    rows = ((name, row[1:].split()) for row, name in zip(fields[::2], fields[1::2], strict=True))
    return {name: Change(Entry(row[0], row[2]), Entry(row[1], row[3])) for name, row in rows}


def entries(root: Path, tree: str) -> dict[str, Entry]:
    rows = (row.partition("\t") for row in split_paths(git(root, "ls-tree", "-r", "-z", "--full-tree", tree)))
    return {name: Entry(*about.split()[::2]) for about, _, name in rows}


@contextlib.contextmanager
def index_of(root: Path, tree: str, objects: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tfx-index-") as folder:
        index = Path(folder, "index")
        git(root, "read-tree", "--no-recurse-submodules", tree, index=index, objects=objects)
        yield index


@contextlib.contextmanager
def copy_of_index(root: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tfx-index-") as folder:
        index = Path(folder, "index")
        with contextlib.suppress(FileNotFoundError):
            # The modification time is copied too: git uses it to tell which entries it cannot trust.
            shutil.copy2(root / as_text(git(root, "rev-parse", "--git-path", "index")), index)
        yield index


def edit_index(root: Path, edits: Mapping[str, Entry], index: Path | None = None) -> None:
    rows = join_paths(f"{entry.mode} {entry.id}\t{name}" for name, entry in edits.items())
    feed_git(root, rows, "update-index", "-z", "--index-info", index=index)


def edited_tree(root: Path, tree: str, edits: Mapping[str, Entry]) -> str:
    with index_of(root, tree) as index:
        edit_index(root, edits, index)
        return as_text(git(root, "write-tree", index=index))


def commit_originals(root: Path, files: Mapping[str, Entry], written: Mapping[str, float]) -> list[str]:
    """One commit for each file, dated when it was `written`, so that workers who change the same file share it."""
    script = []
    for number, (name, entry) in enumerate(files.items(), start=1):
        path = "".join(f"\\{byte:03o}" for byte in os.fsencode(name))
        # A ref that is reset to nothing is never written.
        script.append(
            f"commit refs/original\nmark :{number}\n"
            f"committer triflux <triflux@localhost> {max(0, int(written[name]))} +0000\n"
            f'data {len(_ORIGINAL)}\n{_ORIGINAL}\nM {entry.mode} {entry.id} "{path}"\n\n'
            f"get-mark :{number}\nreset refs/original\n\n"
        )
    return as_text(feed_git(root, "".join(script).encode(), "fast-import", "--quiet")).split() if script else []


def originals_in(root: Path, tips: Iterable[str], *, since: str | None) -> list[str]:
    """The originals that these have and `since` lacks."""
    search = ("rev-list", "--max-parents=0", "--fixed-strings", f"--grep={_ORIGINAL}")
    tips = list(tips)
    return as_text(git(root, *search, *tips, *([f"^{since}"] if since else []), "--")).split() if tips else []


def files_of(root: Path, originals: Sequence[str]) -> dict[str, Entry]:
    if not originals:
        return {}
    listing = feed_git(root, "\n".join([*originals, ""]).encode(), *_RAW_DIFF, "--stdin", "--root", "--no-commit-id")
    return {name: change.new for name, change in _parse_changes(listing).items()}


def with_originals(root: Path, start: str, originals: Sequence[str]) -> str:
    if not originals:
        return start
    present = entries(root, start)
    missing = {name: entry for name, entry in files_of(root, originals).items() if name not in present}
    return commit(root, edited_tree(root, start, missing), [start, *originals], "Add the untracked files that change")


def squash(root: Path, work: str, start: str, message: str) -> str:
    """All that `work` has changed since `start`, as one commit."""
    start = with_originals(root, start, originals_in(root, [work], since=start))
    return commit(root, tree_of(root, work), [start], message)


def commit(root: Path, tree: str, parents: Sequence[str], message: str) -> str:
    """Commit the tree. If the only parent already has this tree, return that parent."""
    if len(parents) == 1 and tree_of(root, parents[0]) == tree:
        return parents[0]
    return as_text(git(root, *IDENTITY, "commit-tree", tree, *(f"-p{parent}" for parent in parents), "-m", message))


def commit_as_user(root: Path, tree: str, parent: str, message: str) -> str:
    """With the user's name and signature. No hook runs."""
    # commit-tree does not read this setting.
    signing = ["--gpg-sign"] if git_config(root, "--type=bool", "commit.gpgSign") == "true" else []
    return as_text(feed_git(root, f"{message}\n".encode(), "commit-tree", *signing, tree, "-p", parent))


def merge(root: Path, ours: str, theirs: str, message: str) -> Merged:
    output = git(root, "merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, ok=(0, 1))
    # A clean merge prints only its tree. Otherwise paths follow, then an empty field and git's remarks.
    tree, *rest = split_paths(output)
    if rest:
        return Merged(None, rest[: rest.index("")] or ["(a renamed folder)"])
    return Merged(commit(root, tree, [ours, theirs], message), [])


def stage_all(folder: Path, *git_options: str, index: Path | None = None, leaving: Collection[str] = ()) -> str:
    """Stage all that is neither ignored, a tool's cache nor a nested repository, and return the tree."""
    git(folder, *git_options, "-c", "core.safecrlf=false", "add", "--update", "--sparse", index=index)
    stage(folder, untracked(folder, *git_options, index=index, leaving=leaving), *git_options, index=index)
    return as_text(git(folder, *git_options, "write-tree", index=index))


def stage(
    folder: Path, names: Iterable[str], *git_options: str, index: Path | None = None, objects: Path | None = None
) -> None:
    if files := [name for name in names if name[-1] != "/"]:
        add = ("-c", "core.safecrlf=false", "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        feed_git(folder, join_paths(files), *git_options, *add, index=index, objects=objects)


def untracked(folder: Path, *git_options: str, index: Path | None = None, leaving: Collection[str] = ()) -> list[str]:
    """`leaving` has paths, not patterns."""
    others = ("ls-files", "-z", "--others", "--exclude-standard", *cache_patterns())
    names = outside(split_paths(git(folder, *git_options, *others, index=index)), leaving)
    installed = installed_packages_among(folder, names)
    return [name for name in names if not name.startswith(installed)]


def outside(names: Iterable[str], places: Collection[str]) -> list[str]:
    """The names that are neither one of these files and folders nor in one."""
    known = {f"{place.rstrip('/')}/" for place in places}
    if not known:
        return list(names)
    return [name for name in names if known.isdisjoint([f"{name.rstrip('/')}/", *folders_above(name)])]


def working_tree(root: Path, *, including: Collection[str] = ()) -> str:
    """The tree of the user's tracked files as they are now, with those untracked ones that `including` names."""
    with copy_of_index(root) as index:
        git(root, "-c", "core.safecrlf=false", "add", "--update", "--sparse", index=index)
        if including:
            stage(root, (name for name in untracked(root, index=index) if name in including), index=index)
        return as_text(git(root, "write-tree", index=index))
