"""Which claims describe the same fault."""

import itertools
from collections.abc import Sequence

from tfx_plugin.consensus import wording
from tfx_plugin.consensus.findings import Claim


def groups(claims: Sequence[Claim], authors: Sequence[str]) -> list[list[int]]:
    """The claims' positions, by fault, the most typical wording first."""
    vectors = wording.vectors([f"{claim.title} {claim.body}" for claim in claims])
    pairs = itertools.combinations(range(len(claims)), 2)
    group_of = [[i] for i in range(len(claims))]
    for score, i, j in sorted(((wording.cosine(vectors[i], vectors[j]), i, j) for i, j in pairs), reverse=True):
        joined = group_of[i] + group_of[j]
        if score >= 0.21 and len({authors[k] for k in joined}) == len(joined):
            for k in joined:
                group_of[k] = joined
    return [group for i, group in enumerate(group_of) if group[0] == i]


def counterparts(new: Sequence[Claim], old: Sequence[Claim]) -> dict[int, int]:
    """For each new claim that repeats an old one, that one's position."""
    known = {(claim.file, claim.quote, claim.title): j for j, claim in enumerate(old)}
    return {
        i: known.pop(key) for i, claim in enumerate(new) if (key := (claim.file, claim.quote, claim.title)) in known
    }
