"""Research on the web, by one lane or a council, through to a saved report."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.consensus import statements
from tfx_plugin.consensus.statements import Backed
from tfx_plugin.flows.advice import searching
from tfx_plugin.flows.advice.searching import Notes
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.runs import report
from tfx_plugin.runs.codec import decode
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.run import NotDone, Run
from tfx_plugin.state.errors import Misuse
from tfx_plugin.templates.render import render


@dataclass(frozen=True)
class Depth:
    role: str
    manner: str
    questions: int
    """The most sub-questions that are framed, and the most gaps that one round follows up."""
    follow_ups: int


DEPTHS = {
    "quick": Depth("scientist", "Make one search for each thing asked, and answer from what it finds.", 3, 1),
    "standard": Depth("scientist", "Search from a few sides, and prefer primary sources.", 5, 2),
    "deep": Depth("scientist-deep", "Search widely, prefer primary sources, and look for evidence against.", 8, 3),
}


@dataclass(frozen=True)
class Commission:
    depth: str = "standard"
    auto: bool = False
    output: str | None = None


def free_path(cwd: Path, output: Path) -> Path:
    """Refuses, before anything is paid for, a place where the report could not be saved."""
    path = cwd / os.path.expanduser(output)
    if os.path.lexists(path):
        raise Misuse(f"{output} already exists", fix="give --output a new name, or move that away")
    if not (os.path.isdir(path.parent) and os.access(path.parent, os.W_OK)):
        raise Misuse(f"{path.parent} is not a folder that you can write to", fix="create it, or name another")
    return path


def flow(crew: Crew) -> None:
    run, council = crew.run, Council(crew)
    commission = decode(Commission, run.request.particulars) if run.request.particulars else Commission()
    depth = DEPTHS[commission.depth]
    with crew.tree.watching():
        frame = functools.partial(searching.frame, council, depth.questions)
        questions = run.step("questions", list[str], frame) if commission.auto else []
        search = functools.partial(searching.search, council, manner=depth.manner, questions=questions)
        heard = council.first_round(search).values() if council.lanes else [search(run.request.lane)]
        notes = {own.lane: own for own in heard}
        for number in range(1, depth.follow_ups + 1) if commission.auto else ():
            notes |= _follow_up(council, notes, number, depth)
        claims = _count(council, list(notes.values()))
    fields = {
        "independent": len(council.vendors(notes)) > 1,
        "questions": questions,
        "answers": {lane: own.answer for lane, own in notes.items()},
        "claims": claims,
        "gaps": list(dict.fromkeys(gap for own in notes.values() for gap in own.gaps)),
        "absent": list(council.absent),
    }
    earlier = _read(run.record.answer_path)
    report.leave(run, render("reports/research", question=run.request.task, **fields), fields)
    if commission.output:
        _save_copy(run, Path(commission.output), earlier)
    run.notice(f"the report is saved as {commission.output or run.record.answer_path}")
    council.adjourn()


def _follow_up(council: Council, notes: Mapping[str, Notes], number: int, depth: Depth) -> dict[str, Notes]:
    lanes = [lane for lane in notes if notes[lane].gaps and lane not in council.absent]
    return council.each(lambda lane: searching.follow_up(council, notes[lane], number, depth.questions), lanes)


def _count(council: Council, notes: Sequence[Notes]) -> list[Backed]:
    groups = statements.alike([statement for own in notes for statement in own.statements])
    doubts = statements.in_doubt(groups)
    dockets = {lane: [pair for pair in doubts if pair[1].lane == lane] for lane in council.present}
    judges = [lane for lane in dockets if dockets[lane]]
    ruled = council.each(lambda lane: searching.compare(council, lane, dockets[lane]), judges)
    return statements.count(groups, {pair: relation for own in ruled.values() for pair, relation in own.items()})


def _save_copy(run: Run, path: Path, earlier: bytes | None) -> None:
    """A resumed run replaces the report that it saved `earlier`, unless that has been edited."""
    try:
        with path.open("wb" if earlier and _read(path) == earlier else "xb") as file:
            file.write(_read(run.record.answer_path) or b"")
    except OSError as error:
        fix = f"the report is in {run.record.answer_path}; clear the way, and `tfx resume {run.id}` saves it"
        raise NotDone("partial", f"did not write {path}: {error.strerror}", fix=fix) from error


def _read(path: str | Path | None) -> bytes | None:
    return Path(path).read_bytes() if path and os.path.isfile(path) else None
