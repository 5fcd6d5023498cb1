import dataclasses
import json

import click
import pytest

from rig.reviews import DIVISION, LANES, WORDINGS
from tfx_plugin.cli.findings_text import findings_text
from tfx_plugin.consensus.findings import Claim, Reproduction, Review, Source
from tfx_plugin.consensus.voting import tally
from tfx_plugin.steps.council_review import findings_for_prompt
from tfx_plugin.templates.render import render

[MERGED] = tally([Review(lane, lane, [Claim(*WORDINGS[lane], "high", "shop.py", 9, DIVISION)]) for lane in LANES])
SHOWN = Reproduction(
    reproduced=True,
    files={"test_empty.py": "def test_empty():\n    assert average([]) == 0\n"},
    tests=["test_empty.py::test_empty"],
    output="the start\n" + ".\n" * 50 + "E   ZeroDivisionError\n",
)


def terminal(**fields):
    return click.unstyle(findings_text([dataclasses.replace(MERGED, **fields)]))


def markdown(**fields):
    return render("reports/findings_to_fix", title="Review", findings=[dataclasses.replace(MERGED, **fields)])


def test_every_wording_is_shown_once_and_a_model_is_not_told_whose():
    prompt = findings_for_prompt([MERGED])
    for text in (terminal(), markdown(), prompt):
        assert [text.count(words) for lane in LANES for words in WORDINGS[lane]] == [1] * 6
    assert len(json.loads(prompt)[0]["also_reported_as"]) == 2
    assert not any(lane in prompt for lane in LANES)


@pytest.mark.parametrize("show", [terminal, markdown])
class TestEachFormat:
    def test_a_finding_that_is_set_aside_keeps_every_title(self, show):
        assert all(title in show(standing="dismissed") for title, _ in WORDINGS.values())

    def test_a_quick_reviews_finding_is_one_reviewers_and_in_full(self, show):
        text = show(standing="disputed", one_reviewer=True)
        assert all(part in text for part in ("One reviewer", "shop.py:9", MERGED.body))

    @pytest.mark.parametrize(("on_base", "words"), [(True, "older bug"), (False, "this change"), (None, "not known")])
    def test_a_reproduced_finding_has_its_test_and_output_though_it_was_refuted(self, show, on_base, words):
        text = show(standing="dismissed", reproduction=dataclasses.replace(SHOWN, fails_on_base=on_base))
        for part in ("Reproduced", "test_empty.py::test_empty", "    assert average([])", "E   ZeroDiv", words):
            assert part in text
        assert "the start" not in text

    def test_a_failed_attempt_gives_its_reason(self, show):
        text = show(reproduction=Reproduction(reproduced=False, reason="the test passes"))
        assert "Agreed" in text and "not reproduced: the test passes" in text.lower()


def test_other_wordings_tests_and_output_stay_text():
    attack = "x\r<img src=x>\n```\n![a](b) \x1b[2J"
    reproduction = Reproduction(reproduced=True, files={attack: attack}, tests=[attack], output=attack)
    fields = {"sources": [Source("codex", 0, attack, attack)], "reproduction": reproduction}
    assert not {"\x1b", "\r"} & set(terminal(**fields))
    for line in markdown(**fields).splitlines():
        outside_spans = "".join(line.replace("\\`", "").split("`")[::2])
        assert line.startswith("    ") or not {"<", "["} & set(outside_spans.replace("\\<", "").replace("\\[", ""))
