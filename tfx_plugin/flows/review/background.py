"""What reviewers should know besides the diff: what the change is for, and which findings the user has dismissed."""

import json
from collections.abc import Iterator, Sequence

from tfx_plugin.flows.review.subject import ReviewParams
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import git
from tfx_plugin.git.secrets import masked
from tfx_plugin.runs import lookup
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.run import Run
from tfx_plugin.state.text import cut
from tfx_plugin.steps.findings import stored_entries

_DESCRIPTION_CHARS, _TASK_CHARS, _MESSAGE_CHARS, _TITLE_CHARS = 8000, 3000, 600, 300
_MAX_TASKS, _MAX_MESSAGES, _MAX_DISMISSALS = 5, 30, 40
_SEARCHED_RUNS, _SAMPLED_FILES = 100, 50


def intent(run: Run, params: ReviewParams, files: Sequence[str]) -> str:
    assert params.span
    span, pull = params.span, params.pull
    commit_range = f"{span.base}..{span.head or 'HEAD'}" if span.base else span.head
    log = _log(run, "-z", "--no-merges", f"-{_MAX_MESSAGES}", "--format=%B", commit_range) if commit_range else ""
    found = {
        "description": pull and _cut(pull.description, _DESCRIPTION_CHARS),
        "tasks": [] if pull else [_cut(task, _TASK_CHARS) for task in _tasks(run, span, files)][:_MAX_TASKS][::-1],
        "commit_messages": [_cut(message, _MESSAGE_CHARS) for message in reversed(log.split("\0")) if message.strip()],
    }
    return _as_json({name: value for name, value in found.items() if value})


def dismissals(run: Run, files: Sequence[str]) -> str:
    places = {*files, None}
    entries = [e for e in stored_entries(run.store, run.root) if e.state == "dismissed" and e.finding.file in places]
    latest = [entry.finding for entry in entries[-_MAX_DISMISSALS:]]
    return _as_json([{"file": f.file, "title": _cut(f.title, _TITLE_CHARS), "quote": f.quote} for f in latest])


def _tasks(run: Run, span: Span, files: Sequence[str]) -> Iterator[str]:
    """Of the runs that wrote some of this change, the latest first."""
    reviewed, seen = set(files), set[str]()
    for record in run.store.latest(run.root, _SEARCHED_RUNS):
        written = sorted(reviewed.intersection(record.changed))[:_SAMPLED_FILES]
        if record.access == "read" or record.flow == "undo" or not written or lookup.undone_by(run.store, record.id):
            continue
        request = run.store.request(record.id)
        # The user kept that task from some vendor, who may be a reviewer now.
        if not request.excluded and request.task not in seen and _is_within(run, record, span, written):
            seen.add(request.task)
            yield request.task


def _is_within(run: Run, record: RunRecord, span: Span, written: Sequence[str]) -> bool:
    """Whether it ended after the base's version of those files was committed, and before the head's."""

    def committed(commit: str) -> int:
        return int(_log(run, "-1", "--format=%ct", commit, paths=written) or 0)

    ended = int(record.ended or record.started)
    return (not span.base or committed(span.base) < ended) and (not span.head or ended <= committed(span.head))


def _log(run: Run, *options: str, paths: Sequence[str] = ()) -> str:
    arguments = ("--literal-pathspecs", "log", "--no-show-signature", "--no-follow", *options, "--", *paths)
    return git(run.root, *arguments).decode(errors="replace")


def _cut(text: str, limit: int) -> str:
    return cut(masked(text[: 2 * limit]).strip(), limit)


def _as_json(value: object) -> str:
    """In this form, nobody's text can close the tag around it."""
    return json.dumps(value, ensure_ascii=False, indent=1).replace("<", r"\u003c") if value else ""
