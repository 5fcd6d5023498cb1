"""A review that was asked for in words: what it is about, and who wrote that."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.git import changes
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import find_root, is_repository
from tfx_plugin.runs import authors
from tfx_plugin.state.errors import TfxError

_OPENING_CHARS = 400
_PATH = re.compile(r"[\w./-]*[./][A-Za-z0-9_/-]+", re.ASCII)
_PULL = re.compile(r"(?i)\b(?:pr|pull request) ?#?(\d+)(?![\d.-]?\d)|(https?://\S+/pull/\d+)", re.ASCII)
_LAST_COMMIT = re.compile(r"\b(?:last|latest) commit\b|(?:마지막|최근|직전) 커밋")
_MORE_THAN_THE_TREE = re.compile(r"\b(?:branch|commits?|pr|pull request)\b|브랜치|커밋")
_THE_CHANGE = re.compile(
    r"\b(?:review|audit)(?: of)?(?: (?:this|it|that|(?:the|my|this) code))?"
    r"(?:$|[.,;:!?]| (?:for|with|using|please|\w+ly)\b)"
    r"|\b(?:changes?|diff|patch|edits|uncommitted|(?:the|my|this|its|\w+'s) (?:work|fix))\b"
    r"|\bwhat \w+ (?:just )?(?:did|wrote)\b"
    r"|(?:^|이거|이것|이 코드|에게|한테|로|말고|[히게])[을를]? ?(?:코드 ?|보안 ?)?(?:리뷰|검토)|변경|수정한|작업한|고친"
)


@dataclass(frozen=True)
class Subject:
    """With none of these, the uncommitted work."""

    paths: list[str] = field(default_factory=list)
    commit: str | None = None
    pr: str | None = None


def subject_of(task: str, cwd: Path) -> Subject | None:
    """None if the task is about something that the review flow cannot be pointed at, such as "the login design"."""
    root, line = find_root(cwd), task.strip()[:_OPENING_CHARS].partition("\n")[0]
    if line.lower() == "review":
        return Subject()
    if not is_repository(root):
        return None
    named = (word for word in _PATH.findall(line) if os.path.exists(cwd / word))
    paths = [word for word in named if (cwd / word).resolve().is_relative_to(root.resolve())]
    if len(pulls := _PULL.findall(line)) == 1:
        return Subject(paths, pr="".join(pulls[0]))
    if _LAST_COMMIT.search(line.lower()):
        return Subject(paths, "HEAD")
    if _MORE_THAN_THE_TREE.search(line.lower()) or "\n" in task.strip():
        return None
    if paths:
        return Subject(paths)
    is_about_the_change = _THE_CHANGE.search(line.lower())
    return Subject() if is_about_the_change and changes.changed_files(root, _span(root)) else None


def recent_authors(root: Path) -> list[str]:
    """The vendors that wrote the uncommitted work, or else the last commit."""
    if not is_repository(root):
        return []
    try:
        span = _span(root)
        return authors_of(root, span if changes.changed_files(root, span) else _span(root, "HEAD"))
    except TfxError:  # There is no commit yet.
        return []


def authors_of(root: Path, span: Span) -> list[str]:
    wrote = authors.wrote(root, list(changes.changed_files(root, span)), span.base, span.head, authors.host())
    return sorted({vendor for vendors in wrote.values() for vendor in vendors})


def _span(root: Path, commit: str | None = None) -> Span:
    return changes.find_span(root, [], base=None, commit=commit)
