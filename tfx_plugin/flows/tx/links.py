"""The docs gate: a change may leave no link in a Markdown file leading to a file that is not there."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from tfx_plugin.flows.tx import openspec
from tfx_plugin.git.command import git, split_paths
from tfx_plugin.git.commits import differing

_CODE = re.compile(r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`")
_LINK = re.compile(r"(?m)(?:\]\(|^ {0,3}\[[^^\]\n][^\]\n]*\]: +)(?:<([^<>\n]+)>|((?:[^\s()]|\([^\s()]*\))+))")
_ELSEWHERE = re.compile(r"[\w+.-]+:|/|.*[{$]")


def newly_broken(root: Path, old: str, new: str) -> list[str]:
    listing = ("ls-tree", "-r", "-t", "-z", "--name-only")
    before, after = ({".", *split_paths(git(root, *listing, commit))} for commit in (old, new))
    # Only a deletion can break a page that has not changed.
    pages = after if before - after else after.intersection(differing(root, old, new))
    broken = []
    for page in sorted(pages):
        if page.lower().endswith(".md") and not page.startswith(f"{openspec.FOLDER}/changes/"):
            missing = _linked(root, new, page) - after
            if missing and page in before:
                missing -= _linked(root, old, page) - before
            broken += [f"{page} links to {target}" for target in sorted(missing)]
    return broken


def targets(page: str, markdown: str) -> Iterator[str]:
    """The paths in the repository that a page links to."""
    for bracketed, bare in _LINK.findall(_CODE.sub("", markdown)):
        link = re.split("[#?]", bracketed or bare)[0]
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(link)))
        if link and not path.startswith("../") and not _ELSEWHERE.match(link):
            yield path


def _linked(root: Path, commit: str, page: str) -> set[str]:
    return set(targets(page, git(root, "show", "--no-textconv", f"{commit}:{page}").decode("utf-8-sig", "replace")))
