from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.consensus.scoring import Scorecard, Vote, VoteCount, count_votes, decide

TABLE = st.lists(st.lists(st.integers(1, 10), min_size=2, max_size=2), min_size=3, max_size=3)
CARDS = st.lists(st.tuples(st.sampled_from("xyz"), TABLE), min_size=1, max_size=5).map(
    lambda drawn: [Scorecard(f"lane{n}", vendor, scores, "") for n, (vendor, scores) in enumerate(drawn)]
)


def outcome(**scores):
    """A lane's vendor is its first letter."""
    return decide("AB", [Scorecard(lane, lane[0], [[a], [b]], "") for lane, (a, b) in scores.items()])


def test_one_vendor_outweighs_two_neither_by_extremes_nor_by_more_lanes():
    found = outcome(x=(6, 5), y=(6, 5), z1=(1, 10), z2=(1, 10), z3=(1, 10))
    assert (found.winner, found.decided_by, found.dissent) == ("A", "votes", ["z1", "z2", "z3"])
    assert [(row.option, row.votes, row.mean) for row in found.table] == [("A", 2, 4.33), ("B", 1, 6.67)]


def test_level_votes_go_to_the_scores_and_level_scores_are_a_tie():
    assert (outcome(x=(6, 5), y=(3, 8)).winner, outcome(x=(6, 5), y=(3, 8)).decided_by) == ("B", "scores")
    tie = outcome(x=(6, 5), y=(5, 6))
    assert (tie.winner, tie.tied, tie.dissent) == (None, ["A", "B"], [])


@given(CARDS, st.data())
def test_the_order_of_the_lanes_changes_nothing(cards, data):
    assert decide("ABC", data.draw(st.permutations(cards))) == decide("ABC", cards)


def test_a_panel_counts_vendors_and_not_lanes():
    def counted(**stances):
        return count_votes(Vote(lane, lane[0], stance, "") for lane, stance in stances.items())

    assert counted(x1="agree", x2="agree", y="disagree") == VoteCount("disputed", 1, 1)
    assert counted(x="agree", y="agree", z1="agree", z2="disagree") == VoteCount("agreed", 2, 0)
    assert counted(x="agree", y="agree") == VoteCount("unanimous", 2, 0)
