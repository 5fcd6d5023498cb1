"""A review of a change: by one lane that did not write it, or by a council."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.consensus import voting
from tfx_plugin.consensus.findings import Review
from tfx_plugin.flows.reviews.portions import Portions, portion
from tfx_plugin.flows.reviews.recall import Recall
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.inquiry import Inquiry
from tfx_plugin.flows.work.orders import order
from tfx_plugin.git import changes
from tfx_plugin.git.changes import Span
from tfx_plugin.git.command import find_root
from tfx_plugin.live import credit
from tfx_plugin.runs import authors, report
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import some_of
from tfx_plugin.templates.render import render

_PORTIONS_AT_ONCE = 2


@dataclass(frozen=True)
class Subject:
    """What is to be reviewed."""

    span: Span
    focus: str = ""
    host: str | None = None


@dataclass(frozen=True)
class _Gathered:
    portions: Portions
    on_disk: list[str]
    """The files that are in the working tree just as they are reviewed."""
    fingerprints: list[str]


def subject_of(
    cwd: Path, paths: Sequence[Path], focus: str, *, base: str | None, commit: str | None
) -> tuple[Subject, str]:
    """With a title for the run. Refuses, before anything is paid for, a change that is not there."""
    if base and commit:
        raise Misuse("--base does not go with --commit", fix="drop one of them")
    root = find_root(cwd)
    inside = [os.path.relpath((cwd / path).parent.resolve() / (cwd / path).name, root) for path in paths]
    if outside := [name for name in inside if name.partition("/")[0] == ".."]:
        raise Misuse(f"{root / outside[0]} is outside this repository", fix="run the review in its own repository")
    span = changes.find_span(root, inside, base=base, commit=commit)
    changed = changes.changed_files(root, span)
    for path, name in zip(paths, inside, strict=True):
        if not os.path.lexists(root / name) and not any(Path(file).is_relative_to(name) for file in changed):
            raise Misuse(f"there is no {path}", fix="correct the path; if it is the focus, pass it with --focus")
    what = f"commit {commit}" if commit else f"the changes since {base}" if base else "the uncommitted work"
    if not changed and not paths:
        raise Misuse(f"there is nothing to review in {what}", fix="pass --base BRANCH, --commit HEAD, or paths")
    return Subject(span, focus, authors.host()), f"Review of {some_of(inside, 3) or what}"


def flow(crew: Crew) -> None:
    run, subject = crew.run, decode(Subject, crew.run.request.particulars)
    span, council = subject.span, Council(crew)
    with crew.tree.watching():
        gathered = run.step("change", _Gathered, lambda: _gather(run, span))
        portions, files = gathered.portions, [patch.file for patch in gathered.portions.shown]
        _note_left_out(run, portions)
        credit.note_worktree(run.root)
        wrote = authors.wrote(run.root, files, span.base, span.head, subject.host)
        inquiry = Inquiry(council, run.request.role, {patch.file: patch.text for patch in portions.shown}, span.head)
        reviews = _hear(inquiry, subject, portions, wrote)
        recall = Recall(inquiry, files, is_current=span.head is None)
        findings = recall.complete(inquiry.resolve(recall.recognise(inquiry.count(reviews))))
    vendors = {review.vendor for review in reviews}
    authors.note_review(run.root, gathered.on_disk, gathered.fingerprints, vendors)
    if own := [file for file in files if vendors <= wrote.get(file, set())]:
        doubt = "; a change with no author on record counts as this session's" if subject.host in vendors else ""
        run.notice(f"not independent: only its own author reviewed {some_of(own)}{doubt}")
    is_independent = not own and (len(vendors) > 1 or not council.lanes)
    is_complete = is_independent and portions.is_enough and not council.absent
    fields = {
        "verdict": voting.verdict(findings, complete=is_complete, alone=len(vendors) == 1),
        "independent": is_independent,
        "agreement": round(voting.agreement(findings), 2),
        "findings": findings,
        "reviewers": [{"lane": review.reviewer, "summary": review.summary} for review in reviews],
        "left_out": portions.left_out,
        "absent": list(council.absent),
    }
    report.leave(run, render("reports/review", title=run.record.title, **fields), fields)
    council.adjourn()
    if not portions.is_whole:
        raise NotDone("partial", "the change is too large to review whole", fix="review the rest by naming its paths")


def _gather(run: Run, span: Span) -> _Gathered:
    portions = portion(changes.patches(run.root, span))
    moved_on = changes.changed_files(run.root, Span(span.head)) if span.head else {}
    on_disk = [patch.file for patch in portions.shown if patch.file not in moved_on]
    return _Gathered(portions, on_disk, authors.fingerprints(run.root, on_disk))


def _note_left_out(run: Run, portions: Portions) -> None:
    for reason, entries in itertools.groupby(sorted(portions.left_out, key=lambda e: e.reason), lambda e: e.reason):
        run.notice(f"left out ({reason}): {some_of([entry.file for entry in entries])}")
    if portions.missed:
        run.notice(
            f"nobody saw {some_of(portions.missed)}, so this review cannot approve: take the secret out, "
            "have git ignore the file, or review the other paths by name"
        )
    if not portions.shown:
        fix = "name other paths or --base; for a submodule, run `tfx review` inside it"
        raise NotDone("failed", "nothing in this change can be shown to a reviewer", fix=fix)


def _hear(inquiry: Inquiry, subject: Subject, portions: Portions, wrote: Mapping[str, set[str]]) -> list[Review]:
    council = inquiry.council
    crew, request, count = council.crew, council.crew.run.request, len(portions.texts)

    def asking(lane: str | None, number: int) -> Order:
        task = render("prompts/review", number=number + 1, count=count, commit=subject.span.head, focus=subject.focus)
        material = {"change": portions.texts[number], "focus": subject.focus}
        return order(
            crew, f"review-{lane or 'any'}-{number + 1}", request.role, lane=lane, task=task, cwd=None, **material
        )

    def all_of(orders: Sequence[Order]) -> list[Review]:
        with ThreadPoolExecutor(_PORTIONS_AT_ONCE) as pool:
            return list(pool.map(inquiry.review, orders))

    if council.lanes:
        heard = council.first_round(lambda lane: all_of([asking(lane, number) for number in range(count)]))
        return _joined([review for reviews in heard.values() for review in reviews])
    return _joined(all_of([_not_by_author(crew, asking(request.lane, number), wrote) for number in range(count)]))


def _not_by_author(crew: Crew, asking: Order, wrote: Mapping[str, set[str]]) -> Order:
    written = Counter(vendor for vendors in wrote.values() for vendor in vendors)
    options = sorted(asking.options, key=lambda option: written[crew.roster.vendor(option.lane)])
    return dataclasses.replace(asking, options=options)


def _joined(reviews: Sequence[Review]) -> list[Review]:
    """One review for each lane, out of its reviews of the portions."""
    joined: dict[str, Review] = {}
    for review in reviews:
        if earlier := joined.get(review.reviewer):
            summary = f"{earlier.summary} {review.summary}".strip()
            review = dataclasses.replace(review, claims=earlier.claims + review.claims, summary=summary)
        joined[review.reviewer] = review
    return list(joined.values())
