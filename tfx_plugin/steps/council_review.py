"""Findings by a council: a blind round, each claim checked against the code, a vote, and one round on disputes."""

import dataclasses
import functools
import json
import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfx_plugin.consensus import evidence, voting
from tfx_plugin.consensus.evidence import Code
from tfx_plugin.consensus.findings import SEVERITIES, Claim, Finding, Review, read_claims
from tfx_plugin.consensus.voting import AGREED, Ruling
from tfx_plugin.git import changes, secrets
from tfx_plugin.git.command import git, is_repository
from tfx_plugin.git.secrets import masked
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.run import Run, save_report
from tfx_plugin.state.text import one_line
from tfx_plugin.steps.answers import TEXT, Schema, ask, list_of, object_of
from tfx_plugin.steps.council import Council
from tfx_plugin.steps.findings import lane_weights
from tfx_plugin.templates.render import render

_AROUND_LINES = 15
_RULING = {
    "id": TEXT,
    "ruling": TEXT | {"enum": ["confirm", "refute", "unsure"]},
    "evidence": TEXT | {"description": "why, in a sentence or two"},
    "file": TEXT,
    "quote": TEXT | {"description": "the code that shows it, copied exactly from that file"},
}
_RULINGS = object_of({"rulings": list_of(object_of(_RULING) | {"required": ["id", "ruling"]})})
_RULE = (
    "Someone has made each of these claims, and many such claims are wrong. Look at the code, then confirm or refute "
    "each. A ruling counts only with its evidence and a quote of the code that shows it."
)

MAX_CLAIMS = 100
_FINDING: dict[str, Schema] = {
    "title": TEXT | {"description": "the problem, in one line"},
    "body": TEXT | {"description": "when it happens, what follows, and how to fix it"},
    "severity": TEXT | {"description": " | ".join(SEVERITIES)},
    "file": TEXT | {"description": "its path from the repository's top; null if it has no place"},
    "line": {"type": "integer"},
    "quote": TEXT | {"description": "one to three lines, copied exactly from that file"},
}

_REVIEW = object_of(
    {"summary": TEXT, "findings": list_of(object_of(_FINDING, only_required="title"))}, only_required="findings"
)
_LENIENT_REVIEW = object_of({"summary": TEXT, "findings": list_of({})}, only_required="findings")
_LINE = re.compile(r"(?::|#|,? \(?lines? )L?(\d{1,9})[\dL:-]*\)?$")

_NAMED_FILES = 200


class CouncilReview:
    def __init__(self, council: Council, role: str, patches: Mapping[str, str] = {}, commit: str | None = None) -> None:
        """`patches` are what the reviewers are shown, by file; `commit` has the code, if the working tree has not."""
        self.council, self._role, self._run = council, role, council.ctx.run
        self._patches, self.commit = patches, commit
        self.weights = lane_weights(self._run.store)
        self.asked: set[str] = set()
        """The vendors whose reviews have been counted."""
        self.code = functools.cache(self._code)

    def review(self, request: JobRequest) -> Review:
        ctx = self.council.ctx
        (claims, summary), job = ask(ctx, request, _REVIEW, read_review, accepting=_LENIENT_REVIEW)
        return Review(job.lane, ctx.lanes.vendor(job.lane), claims, summary)

    def blind_round(self, step: str, task: str, **material: str | None) -> list[Review]:
        """The same question to every lane."""
        council = self.council
        by_lane = council.first_round(
            lambda lane: self.review(council.request(step, self._role, lane, task, **material))
        )
        return list(by_lane.values())

    def count(self, reviews: Sequence[Review]) -> list[Finding]:
        """Check each claim against the code, then count the votes. An unfounded claim never supports a founded one."""
        self.asked |= {review.vendor for review in reviews}
        checked = {review.reviewer: [self._check(claim) for claim in review.claims] for review in reviews}
        findings = []
        for is_founded in (True, False):
            places = {
                name: [n for n, (_, problem) in enumerate(checked[name]) if (not problem) == is_founded]
                for name in checked
            }
            chosen = [
                dataclasses.replace(review, claims=[checked[review.reviewer][n][0] for n in places[review.reviewer]])
                for review in reviews
            ]
            for finding in voting.tally(chosen):
                sources = [dataclasses.replace(s, index=places[s.reviewer][s.index]) for s in finding.sources]
                finding = dataclasses.replace(finding, sources=sources)
                if problem := checked[sources[0].reviewer][sources[0].index][1]:
                    finding = dataclasses.replace(finding, standing="unfounded", notes=[problem])
                findings.append(finding)
        return voting.rank(findings, self.weights)

    def resolve(self, findings: Sequence[Finding]) -> list[Finding]:
        return self.settle_disputes(findings, voting.disputes(findings))

    def settle_disputes(self, findings: Sequence[Finding], disputes: Sequence[Finding]) -> list[Finding]:
        """The findings, once `disputes` have been put to the vendors that did not raise them."""
        council = self.council
        # What is said of a file that may not be shown may give away what is in it.
        disputes = [f for f in disputes if not f.file or self.code(f.file) != Code(None)]
        to_judge = {
            lane: [f for f in disputes if council.vendors([lane]).isdisjoint(f.vendors)] for lane in council.present
        }
        judges = [lane for lane in to_judge if to_judge[lane]]
        if not judges:
            return list(findings)
        self._run.log(f"asking for rulings on {len(disputes)} disputed findings from {', '.join(judges)}")
        rulings = council.each(lambda lane: self._ask_for_rulings(lane, to_judge[lane]), judges).values()
        settled = {f.id: voting.settle(f, [of[f.id] for of in rulings if f.id in of]) for f in disputes}
        return voting.rank([settled.get(finding.id, finding) for finding in findings], self.weights)

    def _ask_for_rulings(self, lane: str, assigned: Sequence[Finding]) -> dict[str, Ruling]:
        # In the order of their ids, since their rank would tell how they were voted on.
        claims = [
            {"id": finding.id, **prompt_fields(finding), "code_around_it": self._around(finding)}
            for finding in sorted(assigned, key=lambda finding: finding.id)
        ]
        request = self.council.request(
            "resolve", "verifier", lane, _RULE, claims=json.dumps(claims, ensure_ascii=False)
        )
        files = {finding.id: finding.file for finding in assigned}
        vendor = self.council.ctx.lanes.vendor(lane)
        return {
            said["id"]: Ruling(lane, vendor, said["ruling"] == "confirm", one_line(said["evidence"], 400))
            for said in self.council.ask(request, _RULINGS, dict)["rulings"]
            if said["id"] in files and said["ruling"] != "unsure" and self._has_evidence(said, files[said["id"]])
        }

    def _has_evidence(self, said: Mapping[str, str], disputed_file: str | None) -> bool:
        if not said.get("evidence", "").strip():
            return False
        if not (file := said.get("file") or disputed_file):
            return True
        claim, problem = self._check(Claim("", file=file, quote=said.get("quote")))
        return bool(claim.quote) and not problem

    def _around(self, finding: Finding) -> str:
        text = self.code(finding.file).text if finding.file in self._patches else None
        first = max(0, (finding.line or 1) - 1 - _AROUND_LINES)
        return "\n".join((text or "").split("\n")[first : first + 2 * _AROUND_LINES])[:4000]

    def _check(self, claim: Claim) -> tuple[Claim, str | None]:
        """Check a claim against each file that its path could mean, and take the first that supports it."""
        if not claim.file:
            return dataclasses.replace(claim, line=None), None
        root, line = self._run.root, claim.line or line_in(claim.file)
        said = claim.file.replace(f"{self.council.worktree}/", "") if self.council.worktree else claim.file
        meant = candidate_files(said, root, Path(self._run.request.cwd), self._patches)
        readable = [file for file in meant if self.code(file) != Code(None)]
        present = [file for file in meant if file.partition("/")[0] != ".." and self._exists(file)]
        if present and not readable:
            # A folder, or a file that is empty, ignored or secret: it exists, and its quote cannot be checked.
            return dataclasses.replace(claim, file=present[0], line=line, quote=None), None
        checked = [
            evidence.check_claim(dataclasses.replace(claim, file=file, line=line), self.code(file)) for file in readable
        ]
        return min(checked, key=lambda pair: bool(pair[1]), default=evidence.check_claim(claim, Code(None)))

    def _exists(self, file: str) -> bool:
        root = self._run.root
        if self.commit and self._patches:
            listing = ("ls-tree", self.commit, "--", f"./{file}")
            return "\0" not in file and bool(git(root, *listing, ok=(0, 128)))
        return os.path.lexists(root / file)

    def _code(self, file: str) -> Code:
        # A review of the whole tree covers untracked files, which its commit lacks.
        text = changes.read_file(self._run.root, file, self.commit, or_untracked=not self._patches)
        return Code(text, self._patches.get(file, ""))


def read_review(answer: Mapping[str, Any]) -> tuple[list[Claim], str]:
    """The claims and the summary. A reviewer may have opened a file with a secret, and its words go to others."""
    if len(answer["findings"]) > MAX_CLAIMS:
        raise ValueError(f"it has over {MAX_CLAIMS} findings; keep the most severe")
    claims = [
        dataclasses.replace(c, title=masked(c.title), body=masked(c.body), quote=c.quote and masked(c.quote))
        for c in read_claims(answer["findings"])
    ]
    return claims, masked(answer.get("summary", ""))


def line_in(said: str) -> int | None:
    """The line number in `a.py:9`, `a.py#L9` or `a.py (line 9)`."""
    return int(found[1]) if (found := _LINE.search(said.strip(" `"))) else None


def candidate_files(said: str, root: Path, cwd: Path, shown: Collection[str]) -> list[str]:
    """The files that a reviewer's path could mean, relative to the root, the most likely first.

    Reviewers start a path at `/`, at their own folder, at a patch's `b/`, or at any folder along the way.
    """
    name = _LINE.sub("", said.strip(" `")).removeprefix("file://").replace("\\", "/")
    starts = [root / said, root / name, cwd / name, root / re.sub("^[ab]?/", "", name)]
    return [os.path.relpath(path, root) for path in starts] + [
        file for file in shown if _one_ends_the_other(file, name)
    ]


def _one_ends_the_other(*paths: str) -> bool:
    # macOS may keep a Korean name in separate letters, which a model writes back as syllables.
    one, other = (unicodedata.normalize("NFC", f"/{path}") for path in paths)
    return one.endswith(other) or other.endswith(one)


def agreed_findings(council: Council, role: str, question: str) -> list[Finding]:
    """The findings that two vendors agree on. All findings, agreed or not, go into the run's report."""
    run, council_review = council.ctx.run, CouncilReview(council, role)
    recent = run.step("uncommitted", str, lambda: _uncommitted(run))
    reviews = council_review.blind_round(
        "find", question, the_request=run.request.task, files_with_uncommitted_work=recent
    )
    # Journalled, because the code that they were checked against is about to change.
    step = "findings-" + "-".join(review.reviewer for review in reviews)
    findings = run.step(step, list[Finding], lambda: council_review.resolve(council_review.count(reviews)))
    save_report(
        run, render("reports/findings_to_fix", title=run.record.title, findings=findings), {"findings": findings}
    )
    agreed = [finding for finding in findings if finding.standing in AGREED]
    if not agreed:
        run.notice("no two vendors agree on a finding, so none was acted on")
    return agreed


def findings_for_prompt(findings: Sequence[Finding]) -> str:
    return json.dumps([prompt_fields(finding) for finding in findings], ensure_ascii=False)


def prompt_fields(finding: Finding) -> dict[str, Any]:
    """What a model is told of a finding: its place and every wording, but not who said what."""
    fields = {name: getattr(finding, name) for name in ("title", "body", "file", "line", "quote")}
    others = [{"title": source.title, "body": source.body} for source in finding.other_wordings]
    return fields | ({"also_reported_as": others} if others else {})


def _uncommitted(run: Run) -> str:
    if not is_repository(run.root):
        return ""
    files = changes.changed_files(run.root, changes.find_span(run.root, []))
    return "\n".join([file for file in files if not secrets.is_secret_name(file)][:_NAMED_FILES])
