"""The consensus engine: a blind round, each claim held against the code, the count, and one round on disputes."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfx_plugin.consensus import evidence, voting
from tfx_plugin.consensus.evidence import Code
from tfx_plugin.consensus.findings import Claim, Finding, Review, Source
from tfx_plugin.consensus.voting import Ruling
from tfx_plugin.flows.voices import citations, review_answers
from tfx_plugin.flows.voices.council import Council
from tfx_plugin.git import changes
from tfx_plugin.runs import ledger
from tfx_plugin.runs.answers import ask
from tfx_plugin.runs.crew import Order
from tfx_plugin.state.text import one_line

_AROUND_LINES = 15
_TEXT = {"type": "string"}
_RULING = {
    "id": _TEXT,
    "ruling": {"enum": ["confirm", "refute", "unsure"], "type": "string"},
    "evidence": _TEXT | {"description": "why, in a sentence or two"},
    "file": _TEXT,
    "quote": _TEXT | {"description": "the code that shows it, copied exactly from that file"},
}
_RULINGS = {
    "type": "object",
    "required": ["rulings"],
    "properties": {
        "rulings": {"type": "array", "items": {"type": "object", "required": ["id", "ruling"], "properties": _RULING}}
    },
}
_RULE = (
    "Someone has made each of these claims, and many such claims are wrong. Look at the code, then confirm or refute "
    "each. A ruling counts only with its evidence and a quote of the code that shows it."
)


class Inquiry:
    def __init__(self, council: Council, role: str, patches: Mapping[str, str] = {}, commit: str | None = None) -> None:
        """`patches` are what the reviewers are shown, by file; `commit` has the code, if the working tree has not."""
        self.council, self._role, self._run = council, role, council.crew.run
        self._patches, self._commit = patches, commit
        self.weights = ledger.weights(self._run.store)
        self.code = functools.cache(self._code)

    def review(self, asking: Order) -> Review:
        crew, read = self.council.crew, review_answers.read
        (claims, summary), job = ask(crew, asking, review_answers.ASKED, read, accepting=review_answers.ACCEPTED)
        return Review(job.lane, crew.roster.vendor(job.lane), claims, summary)

    def blind_round(self, step: str, task: str, **material: str | None) -> list[Review]:
        """The same question to every lane."""
        council = self.council
        heard = council.first_round(lambda lane: self.review(council.order(step, self._role, lane, task, **material)))
        return list(heard.values())

    def count(self, reviews: Sequence[Review]) -> list[Finding]:
        """An unfounded claim lends no vote to a founded one."""
        held = {review.reviewer: [self._hold(claim) for claim in review.claims] for review in reviews}
        findings = []
        for is_founded in (True, False):
            places = {
                name: [n for n, (_, fault) in enumerate(held[name]) if (not fault) == is_founded] for name in held
            }
            chosen = [
                dataclasses.replace(review, claims=[held[review.reviewer][n][0] for n in places[review.reviewer]])
                for review in reviews
            ]
            for finding in voting.tally(chosen):
                sources = [Source(source.reviewer, places[source.reviewer][source.index]) for source in finding.sources]
                finding = dataclasses.replace(finding, sources=sources)
                if fault := held[sources[0].reviewer][sources[0].index][1]:
                    finding = dataclasses.replace(finding, standing="unfounded", notes=[fault])
                findings.append(finding)
        return voting.rank(findings, self.weights)

    def resolve(self, findings: Sequence[Finding]) -> list[Finding]:
        return self.cross_examine(findings, voting.disputes(findings))

    def cross_examine(self, findings: Sequence[Finding], disputes: Sequence[Finding]) -> list[Finding]:
        """The findings, once `disputes` have been put to the vendors that did not raise them."""
        council = self.council
        # What is said of a file that may not be shown may give away what is in it.
        disputes = [f for f in disputes if not f.file or self.code(f.file) != Code(None)]
        dockets = {
            lane: [f for f in disputes if not council.vendors([lane]) & council.vendors(s.reviewer for s in f.sources)]
            for lane in council.present
        }
        judges = [lane for lane in dockets if dockets[lane]]
        if not judges:
            return list(findings)
        self._run.log(f"putting {len(disputes)} disputed to {', '.join(judges)}")
        rulings = council.each(lambda lane: self._rule(lane, dockets[lane]), judges).values()
        settled = {f.id: voting.settle(f, [of[f.id] for of in rulings if f.id in of]) for f in disputes}
        return voting.rank([settled.get(finding.id, finding) for finding in findings], self.weights)

    def _rule(self, lane: str, docket: Sequence[Finding]) -> dict[str, Ruling]:
        # In the order of their ids, since their rank would tell how they were voted on.
        claims = [
            {name: getattr(finding, name) for name in ("id", "title", "body", "file", "line", "quote")}
            | {"code_around_it": self._around(finding)}
            for finding in sorted(docket, key=lambda finding: finding.id)
        ]
        asking = self.council.order("resolve", "verifier", lane, _RULE, claims=json.dumps(claims, ensure_ascii=False))
        files = {finding.id: finding.file for finding in docket}
        vendor = self.council.crew.roster.vendor(lane)
        return {
            said["id"]: Ruling(lane, vendor, said["ruling"] == "confirm", one_line(said["evidence"], 400))
            for said in self.council.ask(asking, _RULINGS, dict)["rulings"]
            if said["id"] in files and said["ruling"] != "unsure" and self._has_evidence(said, files[said["id"]])
        }

    def _has_evidence(self, said: Mapping[str, str], disputed_file: str | None) -> bool:
        if not said.get("evidence", "").strip():
            return False
        if not (file := said.get("file") or disputed_file):
            return True
        claim, fault = self._hold(Claim("", file=file, quote=said.get("quote")))
        return bool(claim.quote) and not fault

    def _around(self, finding: Finding) -> str:
        text = self.code(finding.file).text if finding.file in self._patches else None
        first = max(0, (finding.line or 1) - 1 - _AROUND_LINES)
        return "\n".join((text or "").split("\n")[first : first + 2 * _AROUND_LINES])[:4000]

    def _hold(self, claim: Claim) -> tuple[Claim, str | None]:
        """Of the files that its path may mean, against the first that bears it out."""
        if not claim.file:
            return dataclasses.replace(claim, line=None), None
        root, line = self._run.root, claim.line or citations.line_in(claim.file)
        said = claim.file.replace(f"{self.council.worktree}/", "") if self.council.worktree else claim.file
        meant = citations.files_meant(said, root, Path(self._run.request.cwd), self._patches)
        readable = [file for file in meant if self.code(file) != Code(None)]
        present = [file for file in meant if file.partition("/")[0] != ".." and os.path.lexists(root / file)]
        if present and not readable:
            # A folder, or a file that is empty, ignored or secret: it exists, and its quote cannot be checked.
            return dataclasses.replace(claim, file=present[0], line=line, quote=None), None
        held = [evidence.hold(dataclasses.replace(claim, file=file, line=line), self.code(file)) for file in readable]
        return min(held, key=lambda pair: bool(pair[1]), default=evidence.hold(claim, Code(None)))

    def _code(self, file: str) -> Code:
        return Code(changes.read_file(self._run.root, file, self._commit), self._patches.get(file, ""))
