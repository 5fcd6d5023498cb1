"""How much voting improves on one reviewer, and how fast reviews merge.

The labelled reviews are JSON lines, one pull request each: its `repo`, its `gold` issues, and `reviews`, which maps
a reviewer to findings with their `text` and the ids of the `gold` issues that they match. In the labelled comments,
`reviews` maps a reviewer to comments with their `text`, `file` and `line`, and whether they are `right`.

The reviews are from Code Review Bench, by Aleksandr Zverianskii, Jacob Clyne, Antía Garcia, Fazl Barez and Shriyash
Upadhyay (MIT). The comments are from AACR-Bench, by Lei Zhang, Yongda Yu, Minghui Yu and others (Apache-2.0).
"""

import functools
import itertools
import json
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.harness import Figure, ratio, succeed, user
from rig.tfx import TFX
from tfx_plugin.consensus import matching, voting
from tfx_plugin.consensus.findings import Claim, Review

Pull = dict[str, Any]
Labels = list[str]

_THRESHOLDS = (0.18, 0.20, 0.22, 0.24, 0.26, 0.28, 0.30)
_TARGET_F1 = 0.45
# What plain TF-IDF cosine reaches with a threshold of 0.21, at an F1 of 0.44.
_BASELINE_CUT = 60


def figures(findings: Path | None = None, comments: Path | None = None) -> Iterator[Figure]:
    yield _speed(placed=True)
    yield _speed(placed=False)
    yield _growth()
    if findings:
        yield from _quality(_read(findings))
    else:
        print("     the quality of voting is not measured without --review-findings PATH", file=sys.stderr)
    if comments:
        yield _false_merges(_read(comments))
    else:
        print("     false merges are not measured without --review-comments PATH", file=sys.stderr)


def _read(path: Path) -> list[Pull]:
    files = sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def _false_merges(pulls: Sequence[Pull]) -> Figure:
    """A right comment and a wrong one almost surely make different points."""
    verdicts = []
    for pull in pulls:
        said = pull["reviews"]
        reviews = [
            Review(name, name, [Claim(c["text"][:100], c["text"], file=c["file"], line=c["line"]) for c in comments])
            for name, comments in said.items()
        ]
        merged = [finding for finding in voting.tally(reviews) if finding.votes > 1]
        verdicts += [{said[s.reviewer][s.index]["right"] for s in finding.sources} for finding in merged]
    mixed = sum(len(each) > 1 for each in verdicts)
    return Figure("groups that join a right comment with a wrong one", mixed, at_most=10, detail=f"of {len(verdicts)}")


def _quality(pulls: Sequence[Pull]) -> Iterator[Figure]:
    alone = _total(_alone(pull, trio) for pull, trio in _trios(pulls))
    agreed: Counter[str] = Counter()
    real: dict[int, list[bool]] = {1: [], 2: [], 3: []}
    for pull, trio in _trios(pulls):
        findings = voting.tally(
            [Review(name, name, [Claim(f["text"]) for f in pull["reviews"][name]]) for name in trio]
        )
        labels = {
            finding.id: [gold for s in finding.sources for gold in pull["reviews"][s.reviewer][s.index]["gold"]]
            for finding in findings
        }
        agreed += _score(pull, [labels[finding.id] for finding in findings if finding.standing in voting.AGREED])
        for finding in findings:
            real[finding.votes].append(bool(labels[finding.id]))
    yield Figure("F1 of the mean single reviewer", _f1(alone), detail=_detail(alone))
    for name, score in (("agreed findings", agreed), ("agreed findings, repository held out", _held_out(pulls))):
        yield Figure(f"F1 of {name}", _f1(score), at_least=_TARGET_F1, detail=_detail(score))
        yield Figure("  fewer false positives than one reviewer", _cut(score, alone), unit="%", at_least=_BASELINE_CUT)
    for votes, verdicts in real.items():
        share = 100 * sum(verdicts) / len(verdicts)
        yield Figure(f"real, of the findings with {votes} of 3 votes", share, unit="%", detail=f"of {len(verdicts):,}")


def _held_out(pulls: Sequence[Pull]) -> Counter[str]:
    """Each repository is scored at the threshold that is best on the others: the best F1 with the baseline's cut."""
    by_repo = {repo: list(_trios([p for p in pulls if p["repo"] == repo])) for repo in {p["repo"] for p in pulls}}
    alone = {repo: _total(itertools.starmap(_alone, trios)) for repo, trios in by_repo.items()}
    scores = {
        (repo, threshold): _total(_score(pull, _agreed_at(threshold, pull, trio)) for pull, trio in trios)
        for (repo, trios), threshold in itertools.product(by_repo.items(), _THRESHOLDS)
    }

    def merit(repos: set[str], threshold: float) -> tuple[bool, float]:
        score = _total(scores[repo, threshold] for repo in repos)
        return _cut(score, _total(alone[repo] for repo in repos)) >= _BASELINE_CUT, _f1(score)

    chosen = {repo: max(_THRESHOLDS, key=functools.partial(merit, by_repo.keys() - {repo})) for repo in by_repo}
    return _total(scores[choice] for choice in chosen.items())


def _agreed_at(threshold: float, pull: Pull, trio: Sequence[str]) -> list[Labels]:
    authors = [name for name in trio for _ in pull["reviews"][name]]
    said = [finding for name in trio for finding in pull["reviews"][name]]
    groups = matching.groups([Claim(finding["text"]) for finding in said], authors, threshold)
    return [
        [gold for i in group for gold in said[i]["gold"]] for group in groups if len({authors[i] for i in group}) > 1
    ]


def _trios(pulls: Sequence[Pull]) -> Iterator[tuple[Pull, tuple[str, ...]]]:
    return ((pull, trio) for pull in pulls for trio in itertools.combinations(sorted(pull["reviews"]), 3))


def _alone(pull: Pull, trio: Sequence[str]) -> Counter[str]:
    return _total(_score(pull, [finding["gold"] for finding in pull["reviews"][name]]) for name in trio)


def _score(pull: Pull, findings: Sequence[Labels]) -> Counter[str]:
    """A finding is credited with one gold issue at most, or lumping everything together would score best."""
    found = {Counter(labels).most_common(1)[0][0] for labels in findings if labels}
    return Counter(found=len(found), false=sum(not labels for labels in findings), gold=len(pull["gold"]), reviews=1)


def _total(scores: Iterable[Counter[str]]) -> Counter[str]:
    return sum(scores, Counter())


def _f1(score: Counter[str]) -> float:
    return 2 * score["found"] / (score["found"] + score["false"] + score["gold"])


def _cut(score: Counter[str], alone: Counter[str]) -> float:
    return 100 * (1 - (score["false"] / score["reviews"]) / (alone["false"] / alone["reviews"]))


def _detail(score: Counter[str]) -> str:
    precision, recall = score["found"] / (score["found"] + score["false"]), score["found"] / score["gold"]
    return f"precision {precision:.2f}, recall {recall:.2f}, {score['false'] / score['reviews']:.2f} false per review"


def _growth() -> Figure:
    """Findings that share their line and most of their words, so that each resembles every other."""

    def merge(each: int) -> Callable[[], object]:
        claims = [Claim(f"The cursor of query {n} is never closed", file="db.py", line=4) for n in range(each)]
        return functools.partial(voting.tally, [Review(name, name, claims) for name in "abc"])

    return ratio("merging 1,980 findings on one line / 198", merge(660), merge(66), at_most=15, rounds=5)


def _speed(*, placed: bool) -> Figure:
    """Each reviewer words the same 300 bugs with 30 of their 45 words, which are as unevenly common as real ones."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=7)) for _ in range(4000)]
    bugs = [chance.choices(words, [1 / rank for rank in range(10, 4010)], k=45) for _ in range(300)]
    with user() as (home, _):
        names = [f"{reviewer}.json" for reviewer in "abc"]
        for name in names:
            told = [chance.sample(bug, 30) for bug in bugs]
            findings = [
                {"title": " ".join(w[:8]), "body": " ".join(w[8:])}
                | ({"file": f"src/m{n % 40}.py", "line": n + 1} if placed else {})
                for n, w in enumerate(told)
            ]
            home.write(home.repo / name, json.dumps(findings))
        return ratio(
            f"merging 3 × 300 findings {'with' if placed else 'without'} places / tfx version",
            functools.partial(succeed, home, TFX, "consensus", "merge", "--json", *names),
            functools.partial(succeed, home, TFX, "version"),
            at_most=5,
            rounds=10,
        )
