"""Reading regions side by side: a blind round, cross-examination, and plans for what two vendors agree on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.consensus.voting import AGREED, MAX_DISPUTES
from tfx_plugin.flows.refining.refinement import KINDS
from tfx_plugin.flows.refining.regions import Region
from tfx_plugin.flows.refining.remedies import Remedy, propose
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.flows.voices.inquiry import Inquiry
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.gate import Gate
from tfx_plugin.state.errors import TfxError

_JOBS_AT_ONCE, _REGIONS_AT_ONCE = 6, 3
_FIND = (
    "Read the files of this region, and whatever else you need to judge them. Look for {}. Report only what lies in "
    "the region and is worth a change, each with its file and quote. Its severity is the harm of leaving it."
)


@dataclass(frozen=True)
class Survey:
    findings: list[Finding] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)
    failure: str | None = None


def survey(crew: Crew, kind: str, regions: Sequence[Region], worktree: Path, commit: str) -> list[Survey]:
    """One for each region. One that failed is not journalled, so a resumed run asks for what it lacks."""
    crew.gate = Gate(_JOBS_AT_ONCE)
    finished = []

    def of_region(number: int, region: Region) -> Survey:
        council = Council(crew.for_worker(f"region-{number}", number), worktree)
        try:
            found = council.crew.run.step("survey", Survey, lambda: _read(council, kind, number, region, commit))
        except TfxError as failure:
            found = Survey(failure=f"{failure.message}; {failure.fix}")
        finished.append(number)
        result = found.failure or f"findings {len(found.findings)}, plans {len(found.remedies)}"
        crew.run.log(f"{len(finished)} of {len(regions)} regions done; {region.name}: {result}")
        return found

    with ThreadPoolExecutor(_REGIONS_AT_ONCE) as pool:
        return list(pool.map(of_region, range(1, len(regions) + 1), regions))


def _read(council: Council, kind: str, number: int, region: Region, commit: str) -> Survey:
    run, inquiry = council.crew.run, Inquiry(council, KINDS[kind].reader, commit=commit)
    run.log(f"reading {region.name}")
    question = _FIND.format(KINDS[kind].quarry)
    reviews = inquiry.blind_round("find", question, the_request=run.request.task, region="\n".join(region.files))
    findings = inquiry.count(reviews)
    findings = inquiry.cross_examine(findings, [f for f in findings if f.standing == "disputed"][:MAX_DISPUTES])
    if len(council.vendors(council.present)) < 2:
        council.adjourn()
    agreed = [finding for finding in findings if finding.standing in AGREED]
    remedies = propose(council, kind, number, agreed) if agreed else []
    for lane, failure in council.absent.items():
        run.notice(f"no vote from {lane}: {failure.message}")
    return Survey(findings, remedies)
