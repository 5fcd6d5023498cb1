"""A change as patches that may be shown to a model, with the reason for each file that may not."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.git import secrets
from tfx_plugin.git.command import as_text, git, is_repository, split_paths
from tfx_plugin.git.commits import resolve
from tfx_plugin.git.export import blobs
from tfx_plugin.state.errors import Misuse

MAX_FILE_BYTES = 2**20
TOO_LARGE = "too large"
_BATCH = 50
_SECRET = "looks like a secret"
_LOCK_FILE = re.compile(r"(\.lock|[.-]lock\.(json|yaml)|(^|/)go\.sum)$")
_RANGE = re.compile(r"(\S*?)\.\.\.?((?!\.)\S*)")
_DIFF = ("--literal-pathspecs", "-c", "core.quotePath=false", "diff", "--no-ext-diff", "--no-textconv", "--no-color")
_FORM = ("--text", "--no-relative", "--submodule=short", "--src-prefix=a/", "--dst-prefix=b/", "--unified=8")


@dataclass(frozen=True)
class Span:
    """From one commit to another, or to the working tree."""

    base: str | None
    head: str | None = None
    paths: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Patch:
    file: str
    text: str = ""
    withheld: str | None = None
    is_missed: bool = False
    """Whether it is withheld though it is part of the work, which then cannot be approved."""


def find_span(
    root: Path, paths: Sequence[str], *, base: str | None = None, commit: str | None = None, branch: str | None = None
) -> Span:
    """`commit` may be a range. A range, like a branch, starts where its two ends parted."""
    if not is_repository(root):
        raise Misuse(f"{root} is not in a git repository", fix="run this in one, or ask with `tfx analyze`")
    if commit and (ends := range_ends(commit)):
        start, head = (_named(root, end, f"in {commit},") for end in ends)
        return Span(fork_point(root, head, [start], ends[1]), head, list(paths))
    if commit:
        head = _named(root, commit, "--commit")
        parent = resolve(root, f"{head}^")
        if not parent and b"\nparent " in git(root, "cat-file", "commit", head).partition(b"\n\n")[0]:
            raise Misuse(f"this shallow clone lacks the parent of {commit}", fix="run `git fetch --deepen=1`")
        return Span(parent, head, list(paths))
    if branch:
        head = _named(root, branch, "the branch")
        bases = [_named(root, base, "--base")] if base else _main_branches(root, branch)
        return Span(fork_point(root, head, bases, branch), head, list(paths))
    if not base:
        return Span(resolve(root, "HEAD"), None, list(paths))
    if not (fork := merge_base(root, "HEAD", [_named(root, base, "--base")])):
        raise Misuse(f"{base} shares no history with HEAD", fix="name another base, or fetch more of a shallow clone")
    return Span(fork, None, list(paths))


def range_ends(text: str) -> tuple[str, str] | None:
    """The two ends of `a..b` or `a...b`. As in git, one that is left out is HEAD."""
    found = _RANGE.fullmatch(text)
    return (found[1] or "HEAD", found[2] or "HEAD") if found and (found[1] or found[2]) else None


def is_branch(root: Path, name: str) -> bool:
    """A local or a remote one."""
    refs = (f"refs/heads/{name}", f"refs/remotes/{name}")
    return "\0" not in name and any(git(root, "show-ref", "--verify", ref, ok=(0, 1, 128)) for ref in refs)


def merge_base(root: Path, head: str, bases: Sequence[str]) -> str | None:
    """The latest commit that `head` shares with any of `bases`."""
    return as_text(git(root, "merge-base", head, *bases, ok=(0, 1))) or None


def fork_point(root: Path, head: str, bases: Sequence[str], name: str) -> str:
    if fork := merge_base(root, head, bases):
        return fork
    raise Misuse(f"{name} shares no history with its base", fix="in a shallow clone, run `git fetch --unshallow`")


def _main_branches(root: Path, other_than: str) -> list[str]:
    """The default branch, here and on origin, since either may be behind."""
    default = as_text(git(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", ok=(0, 1, 128)))
    for name in filter(None, [default.removeprefix("refs/remotes/origin/"), "main", "master"]):
        if found := [each for each in (name, f"origin/{name}") if is_branch(root, each)]:
            return [
                _named(root, each, "the branch") for each in [each for each in found if each != other_than] or found
            ]
    raise Misuse(f"cannot tell which branch {other_than} started from", fix="name it with --base")


def changed_files(root: Path, span: Span) -> dict[str, bool]:
    """Each file of the change, and whether git tracks it."""
    tracked = _differing(root, span, "--no-renames", "--name-only")
    untracked = [] if span.head else _listed(root, span.paths, "--others")
    return dict.fromkeys(untracked, False) | dict.fromkeys(tracked, True)


def patches(root: Path, span: Span) -> Iterator[Patch]:
    """Yield the patches lazily, since a caller may stop early. Paths without changes are shown in full."""
    changed, ends = changed_files(root, span), _ends(root, span)
    renames = _differing(root, span, "--find-renames", "--diff-filter=R", "--name-status")
    old_names = dict(zip(renames[2::3], renames[1::3], strict=True))
    sizes = {blob.name: blob.size for blob in blobs(root, span.head)} if span.head else {}
    files = sorted(changed.keys() - old_names.values())

    def is_small(file: str) -> bool:
        size = sizes.get(file) if span.head else os.path.isfile(root / file) and os.path.getsize(root / file)
        return bool(size and size <= MAX_FILE_BYTES)

    for batch in (files[start : start + _BATCH] for start in range(0, len(files), _BATCH)):
        diffs = _diffs(
            root, ends, [file for file in batch if changed[file] and file not in old_names and is_small(file)]
        )
        for file in batch:
            if sizes.get(file, 0) > 16 * MAX_FILE_BYTES:
                yield Patch(file, withheld=TOO_LARGE)
            elif changed[file]:
                yield _screened(root, file, ends, is_tracked=True, was=old_names.get(file), diff=diffs.get(file))
            else:
                yield _screened(root, file, None, is_tracked=False)
    for path in span.paths:
        if any(Path(file).is_relative_to(path) for file in changed):
            continue
        files = [] if span.head else _listed(root, [path], "--cached")
        yield from (_screened(root, file, None, is_tracked=True) for file in files)
        if not files:
            yield Patch(path, withheld="not in that commit's change" if span.head else "ignored, or empty")


def read_file(root: Path, file: str, commit: str | None = None, *, or_untracked: bool = False) -> str | None:
    """A project file, as in `commit` or the working tree, with its secrets masked. None if it may not be shown."""
    if "\0" in file or secrets.is_secret_name(file) or not (root / file).resolve().is_relative_to(root):
        return None
    if commit and not (or_untracked and file in _listed(root, [file], "--others")):
        data = git(root, "cat-file", "blob", f"{commit}:{file}", ok=(0, 128))
    elif os.path.isfile(root / file) and (root / file).resolve() == root / file and not _is_ignored(root, file):
        with (root / file).open("rb") as source:
            data = source.read(16 * MAX_FILE_BYTES)
    else:
        return None
    return secrets.masked(data.decode(errors="replace")) or None


def _diffs(root: Path, ends: Sequence[str], files: Sequence[str]) -> dict[str, bytes]:
    """From one git, since each reads the whole index. A file whose name git puts in quotes is left out."""
    output = git(root, *_DIFF, *_FORM, "--no-renames", *ends, "--", *files, ok=(0, 1)) if files else b""
    by_heading = defaultdict[str, bytes](bytes)
    for part in re.split(rb"(?m)^(?=diff --git )", output):
        by_heading[os.fsdecode(part.partition(b"\n")[0])] += part  # A file that became a link has two.
    return {file: diff for file in files if (diff := by_heading.get(f"diff --git a/{file} b/{file}"))}


def _screened(
    root: Path,
    file: str,
    ends: Sequence[str] | None,
    *,
    is_tracked: bool,
    was: str | None = None,
    diff: bytes | None = None,
) -> Patch:
    """With no `ends`, the whole file. `was` is its name before a rename, and `diff` its patch, if that is known."""
    path, known_as = root / file, [was, file] if was else [file]
    if any(map(secrets.is_secret_name, known_as)):
        return Patch(file, withheld=_SECRET, is_missed=is_tracked)
    if _LOCK_FILE.search(file):
        return Patch(file, withheld="a lock file")
    is_on_disk = len(ends or ()) < 2
    if is_on_disk and path.is_dir() and not path.is_symlink() and is_repository(path):
        return Patch(file, withheld="a repository of its own")
    if is_on_disk and path.is_file() and path.lstat().st_size > 16 * MAX_FILE_BYTES:
        return Patch(file, withheld=TOO_LARGE)
    compared = ["--find-renames", *ends, "--"] if ends else ["--no-index", "--", os.devnull]
    data = diff or git(root, *_DIFF, *_FORM, *compared, *known_as, ok=(0, 1))
    if b"\0" in data:
        return Patch(file, withheld="binary")
    if len(data) > MAX_FILE_BYTES:
        return Patch(file, withheld=TOO_LARGE)
    text = data.decode(errors="replace")
    if "\ndeleted file mode " in text and path.is_file() and _is_ignored(root, file):
        return Patch(file, withheld="ignored")
    if not is_tracked and secrets.holds_secret(text):
        return Patch(file, withheld=_SECRET, is_missed=True)
    return Patch(file, secrets.masked(text))


def _differing(root: Path, span: Span, *options: str) -> list[str]:
    return _names(git(root, *_DIFF, *_FORM, *options, "-z", *_ends(root, span), "--", *span.paths))


def _ends(root: Path, span: Span) -> list[str]:
    base = span.base or git(root, "hash-object", "-t", "tree", os.devnull).decode().strip()
    return [base, span.head] if span.head else [base]


def _named(root: Path, name: str, flag: str) -> str:
    if not name.startswith(("-", "^")) and not range_ends(name) and (commit := resolve(root, name)):
        return commit
    raise Misuse(f"{flag} {name} is not a commit here", fix="name a branch, tag or commit; `git log` lists them")


def _listed(root: Path, paths: Sequence[str], *kinds: str) -> list[str]:
    return _names(git(root, "--literal-pathspecs", "ls-files", "-z", "--exclude-standard", *kinds, "--", *paths))


def _is_ignored(root: Path, file: str) -> bool:
    inside = next(folder for folder in (root / file).parents if folder == root or is_repository(folder))
    return is_repository(inside) and not _listed(inside, [str(root / file)], "--cached", "--others")


def _names(output: bytes) -> list[str]:
    return [name.rstrip("/") for name in split_paths(output)]
