"""Which vendors wrote a change, and which have reviewed it. File names are relative to the root."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from tfx_plugin.git.command import GitFailed, git
from tfx_plugin.hooks.edits import HOST_VENDOR
from tfx_plugin.state import authorship


def host() -> str | None:
    """The vendor of the session that started this command. Edits made through its shell are not recorded."""
    return HOST_VENDOR if os.environ.get("CLAUDECODE") else None


def wrote(
    root: Path, files: Sequence[str], base: str | None, head: str | None, host: str | None = None
) -> dict[str, set[str]]:
    """Each file's authors from commit `base` (None: no commit yet) to commit `head` (None: the working tree).

    A change with no author on record is attributed to `host`.
    """
    authors: dict[str, set[str]] = {name: set() for name in files}
    for name in files:
        path = _path(root, name)
        after = _committed(root, head, name) if head else authorship.content(path)
        if host or authorship.is_known(path) or authorship.has_origin(after):
            before = _committed(root, base, name) if base else None
            presumed = {host} if host and before != after else set()
            authors[name] = authorship.authors(path, before, after) or presumed
    return authors


def fingerprints(root: Path, files: Sequence[str]) -> list[str]:
    """Take these when a review starts, so that edits made during the review do not count as reviewed."""
    return [authorship.fingerprint(authorship.content(_path(root, name))) for name in files]


def note_review(root: Path, files: Sequence[str], fingerprints: Sequence[str], vendors: Collection[str]) -> None:
    for name, fingerprint in zip(files, fingerprints, strict=True):
        authorship.note_review(_path(root, name), fingerprint, vendors)


def _committed(root: Path, commit: str, name: str) -> bytes | None:
    try:
        return git(root, "cat-file", "blob", f"{commit}:{name}")
    except GitFailed:
        return None


def _path(root: Path, name: str) -> str:
    return str(root.resolve() / name)
