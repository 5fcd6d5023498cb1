import dataclasses

import pytest

from rig.reviews import DIVISION, LANES, WORDINGS
from tfx_plugin.consensus.findings import Claim, Reproduction, Review
from tfx_plugin.consensus.history import Entry, Known, follow_up, match_known
from tfx_plugin.consensus.voting import Ruling, is_open, settle, tally

SHOWN = Reproduction(reproduced=True, tests=["test_shop.py::test_empty"])
REWORDED = (
    "Checkout crashes for an empty cart",
    "With nothing in it this is a division by zero, and the page is a 500.",
)


def raised(*lanes, asked=(), words=None, severity="high"):
    def claim(lane):
        return Claim(*(words or WORDINGS[lane]), severity, "shop.py", 9, DIVISION)

    [found] = tally([Review(lane, lane, [claim(lane)] if lane in lanes else []) for lane in asked or lanes])
    return found


def stored(finding, asked=LANES, state="open"):
    return Entry(finding, "run", "main", "digest", state, asked=list(asked))


def again(finding, entry, *, is_unchanged=True, has_quote=True):
    [found] = match_known([finding], [Known(entry, is_unchanged, has_quote)], finding.vendors)
    return found


@pytest.mark.parametrize("lane", LANES)
def test_a_quick_review_takes_nothing_from_a_deep_one(lane):
    deep = raised(*LANES)
    found = again(raised(lane, severity="low"), stored(deep))
    assert (found.id, found.standing, found.votes, found.severity) == (deep.id, "unanimous", 3, "high")
    assert (found.sources, found.one_reviewer) == (deep.sources, False)


def test_two_quick_reviews_in_different_words_add_up():
    first = raised("codex")
    found = again(raised("gemini", words=REWORDED), stored(first, ["codex"]))
    assert (first.one_reviewer, found.one_reviewer) == (True, False)
    assert (found.id, found.standing, found.vendors) == (first.id, "unanimous", ["codex", "gemini"])
    assert [(source.title, source.body) for source in found.sources] == [WORDINGS["codex"], REWORDED]


def test_a_reviewer_that_repeats_itself_has_one_vote_and_loses_no_wording_or_severity():
    found = again(raised("codex", words=REWORDED, severity="low"), stored(raised("codex"), ["codex"]))
    assert (found.votes, found.one_reviewer, len(found.sources), found.severity) == (1, True, 2, "high")


def test_a_vendor_that_saw_the_code_and_said_nothing_still_breaks_unanimity():
    entry = stored(raised("codex", asked=LANES))
    assert again(raised("claude"), entry).standing == "agreed"
    assert not again(raised("codex"), entry).one_reviewer


@pytest.mark.parametrize(("confirms", "standing"), [(True, "agreed"), (False, "dismissed")])
def test_rulings_outlast_a_quick_review_by_the_findings_author(confirms, standing):
    ruled = settle(raised("codex", asked=LANES), [Ruling(lane, lane, confirms, "I read it.") for lane in LANES[1:]])
    found = again(raised("codex"), stored(ruled))
    assert (found.standing, found.votes, found.notes) == (standing, ruled.votes, ruled.notes)


@pytest.mark.parametrize(("has_quote", "votes", "reproduction"), [(True, 3, SHOWN), (False, 1, None)])
def test_votes_and_a_reproduction_last_while_the_code_stands(has_quote, votes, reproduction):
    entry = stored(dataclasses.replace(raised(*LANES), reproduction=SHOWN))
    found = again(raised("claude"), entry, is_unchanged=False, has_quote=has_quote)
    assert (found.history, found.votes, found.reproduction) == ("open", votes, reproduction)


def test_a_dismissal_covers_a_repeat_even_if_reproduced_but_no_mere_likeness():
    entry = stored(dataclasses.replace(raised("codex"), reproduction=SHOWN), state="dismissed")
    assert not is_open(again(raised("codex"), entry))
    assert again(raised("gemini", words=REWORDED), entry).history == "new"


def test_another_bug_on_the_line_inherits_nothing():
    entry = stored(dataclasses.replace(raised(*LANES), reproduction=SHOWN))
    found = again(raised("codex", words=("Money is held in floats", "The average loses cents; use Decimal.")), entry)
    assert (found.history, found.votes, found.reproduction) == ("new", 1, None)


@pytest.mark.parametrize(
    ("reproduction", "was_reviewed", "is_fixed"), [(None, False, True), (SHOWN, False, False), (SHOWN, True, True)]
)
def test_a_reproduced_finding_outlives_its_quote_until_a_review_sees_the_code(reproduction, was_reviewed, is_fixed):
    entry = stored(dataclasses.replace(raised("codex"), reproduction=reproduction))
    found = follow_up(entry, quote_flipped=True, code_changed=True, was_reviewed=was_reviewed)
    assert bool(found and found.history == "fixed") == is_fixed


def test_a_reproduced_finding_outlives_an_edit_beside_its_quote():
    entry = stored(dataclasses.replace(raised("codex"), reproduction=SHOWN))
    assert follow_up(entry, quote_flipped=False, code_changed=True, was_reviewed=True).history == "open"
