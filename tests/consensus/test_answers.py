import json

import pytest

from rig.reviews import division, review
from tfx_plugin.steps import council_review
from tfx_plugin.steps.answers import read_object

DRAFT, FINAL = review(), review(division("codex"))


def claims_in(text):
    return council_review.read_review(read_object(text, council_review._LENIENT_REVIEW))[0]


@pytest.mark.parametrize("line", ["9", "9-12", "L9", "lines 9 to 12", "9, 14", 9.0, [9, 12]])
def test_a_line_is_read_as_models_write_it(line):
    assert [repr(claim.line) for claim in claims_in(review(division("codex", line=line)))] == ["9"]


def test_other_words_for_a_severity_or_a_field_lose_nothing():
    said = [{"title": "t", "severity": word, "path": "a.py", "description": "d"} for word in ("Major", "info", "P0")]
    assert [(claim.severity, claim.file, claim.body) for claim in claims_in(review(*said))] == [
        (severity, "a.py", "d") for severity in ("high", "low", "critical")
    ]


@pytest.mark.parametrize(
    "text",
    [
        f'Hmm, `{{"a": b}}` looks odd.\n{FINAL}\nNote that {{"a": 1}} and {{"b": c}} are fine.',
        f"Draft: {DRAFT}\nNo, wait.\n```json\n{FINAL}\n```",
        f"Draft: {DRAFT[:-2]}…\nAgain: {FINAL}",
        f"To follow {json.dumps(council_review._REVIEW)} I send {FINAL}",
    ],
)
def test_the_last_answer_counts_amid_any_thinking(text):
    assert len(claims_in(text)) == 1


@pytest.mark.parametrize(
    "final", [FINAL[:-20], FINAL.replace("Looked.", 'A "bug".'), '{"findings": "one"}', review({"body": "no title"})]
)
def test_a_clean_draft_never_stands_in_for_a_faulty_final_answer(final):
    with pytest.raises(ValueError, match=r"broken|findings"):
        claims_in(f"So far: {DRAFT}\nBut wait.\n{final}")
