import dataclasses
import itertools
import random
from statistics import mean

import pytest

from rig.wordings import TWO_BUGS_ON_A_LINE
from tfx_plugin.consensus import matching
from tfx_plugin.consensus.findings import SEVERITIES, Claim, Finding, Reproduction, Review, Source
from tfx_plugin.consensus.matching import match_earlier
from tfx_plugin.consensus.voting import agreement, disputes, rank, tally, verdict
from tfx_plugin.consensus.wording import cosine

SQL = 'db.execute(f"SELECT * FROM users WHERE name = {name}")'
ONE_BUG = [
    ("add subtracts instead of adding", "Wrong operator in add()", "add returns a - b rather than the sum"),
    ("SQL injection in get_user", "Unsanitized name reaches the query in getUser", "User query is not parameterized"),
    ("Off-by-one in the paginate loop", "paginate() reads past the end of items", "IndexError in paginate"),
    ("user may be None in load_profile", "Null dereference when loading the profile", "loadProfile crashes on nil"),
    ("토큰 만료를 검사하지 않습니다", "만료된 토큰이 그대로 통과됩니다", "토큰의 만료 시간 검증 누락"),
]  # fmt: skip
THREE_BUGS = [
    ("Missing null check in parse_header", "Missing timeout check in fetch", "Missing permission check in delete"),
    ("SQL injection in get_user", "get_user leaks its connection", "Typo in the docstring of get_user"),
    ("The function returns the wrong total", "This function may return a stale token", "Wrong retry limit"),
    ("Missing null check in parse_header", "Missing null check in load_order", "Unused import"),
    ("토큰 만료 검사가 누락되었습니다", "파일 크기 검사가 누락되었습니다", "비밀번호가 로그에 출력됩니다"),
]  # fmt: skip
SHOWN = Reproduction(reproduced=True, tests=["test_a.py::test_it"])
NOT_SHOWN = Reproduction(reproduced=False, reason="the test passes")


def panel(*claims):
    return [Review(name, name, [claim]) for name, claim in zip("abc", claims, strict=False)]


def votes(*claims):
    return [finding.votes for finding in tally(panel(*claims))]


def finding(name="f", standing="agreed", severity="high", by="a", **fields):
    sources = [Source(reviewer, 0) for reviewer in by]
    return Finding(title=name, id=name, votes=len(by), standing=standing, severity=severity, sources=sources, **fields)


@pytest.mark.parametrize("place", [{}, {"file": "a.py", "line": 7}])
@pytest.mark.parametrize("titles", ONE_BUG)
def test_one_bug_worded_three_ways_is_one_finding(titles, place):
    [found] = tally(panel(*(Claim(title, **place) for title in titles)))
    assert found.standing == "unanimous"
    assert found.sources == [Source(name, 0, title) for name, title in zip("abc", titles, strict=True)]


@pytest.mark.parametrize("titles", THREE_BUGS)
def test_three_bugs_stay_three(titles):
    assert votes(*map(Claim, titles)) == [1, 1, 1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            ("SQL injection in get_user", "name is interpolated into the query, so a caller can run any SQL."),
            ("get_user fetches every column", "SELECT * also loads the password hash, which the API then exposes."),
        ),
        (("SQL injection in get_user",), ("get_user leaks its cursor",)),
        (("name is not validated before execute",), ("execute fails when name is in the wrong case",)),
        (("SQL injection in get_user",), ("get_user has no limit on rows",)),
    ],
)
def test_two_bugs_on_one_line_stay_two(one, other):
    assert votes(*(Claim(*words, file="db.py", line=4, quote=SQL) for words in (one, other))) == [1, 1]


@pytest.mark.parametrize(
    ("file", "line", "expected"),
    [
        ("src/db.py", 14, [2]),
        ("./src\\db.py", 10, [2]),
        ("/home/me/app/src/db.py", None, [2]),
        (None, None, [2]),
        ("src/db.py", 400, [1, 1]),
        ("tests/db.py", 10, [1, 1]),
    ],
)
def test_the_same_words_are_one_bug_only_in_one_place(file, line, expected):
    claim = Claim("The cursor is never closed", file="src/db.py", line=10)
    assert votes(claim, dataclasses.replace(claim, file=file, line=line)) == expected


def test_explained_claims_on_one_line_are_sorted_by_bug():
    def claim(title, body):
        return Claim(title, body, file="cache.py", line=12, quote="entries[key] = fetch_price(key)")

    grows = claim("Cache grows without bound", "Nothing evicts entries, so a long-lived worker runs out of memory.")
    evict = claim("Add an eviction policy", "Every distinct key stays in memory for the life of the process.")
    stale = claim("Prices go stale", "An entry never expires, so customers see yesterday's price.")
    expiry = claim("Cached prices need an expiry", "After a price change the stale value is served until restart.")
    race = claim("Race on entries", "Two threads can both miss and call fetch_price for one key.")
    findings = tally([Review("a", "a", [grows, stale]), Review("b", "b", [race, expiry]), Review("c", "c", [evict])])
    assert sorted([f"{s.reviewer}{s.index}" for s in found.sources] for found in findings) == [
        ["a0", "c0"],
        ["a1", "b1"],
        ["b0"],
    ]


def test_most_duplicates_in_other_words_merge_and_few_other_bugs_on_their_line_do():
    merged = {True: [], False: []}
    for quote, bugs in TWO_BUGS_ON_A_LINE.items():
        claims = [(n, Claim(*words, file="a", line=3, quote=quote)) for n, bug in enumerate(bugs) for words in bug]
        for (bug, one), (other_bug, other) in itertools.combinations(claims, 2):
            merged[bug == other_bug].append(votes(one, other) == [2])
    assert mean(merged[True]) > 0.85
    assert mean(merged[False]) < 0.06


@pytest.mark.parametrize("has_quotes", [True, False])
def test_different_bugs_seven_lines_apart_stay_two(has_quotes):
    said = [
        ("Missing validation of the amount in transfer", "transfer accepts a negative amount, which steals money.", 10),
        ("Missing validation of the target in transfer", "transfer accepts a closed account, which loses money.", 17),
    ]
    claims = [
        Claim(*words, file="bank.py", line=line, quote=f"step_{line}()" if has_quotes else None)
        for *words, line in said
    ]
    assert votes(*claims) == [1, 1]


@pytest.mark.parametrize("praise", ["Good use of the lock", "**Nice**: the lock is released when the function returns"])
def test_praise_is_no_vote_for_a_bug(praise):
    bug = "The lock is released when the function returns, before the write"
    assert votes(*(Claim(title, file="a.cpp", line=5) for title in (bug, praise))) == [1, 1]


def test_a_claim_without_a_place_does_not_join_two_files():
    assert votes(*(Claim("The cursor is never closed", file=file) for file in ("a.py", None, "b.py"))) == [2, 1]


def test_a_vendor_has_one_vote_and_a_silent_one_breaks_unanimity():
    claim = Claim("The cursor is never closed")
    same_vendor = [Review("opus", "anthropic", [claim, claim]), Review("sonnet", "anthropic", [claim])]
    others = [Review("codex", "openai", [claim]), Review("gemini", "google", [])]
    results = [tally(same_vendor + others[:count]) for count in range(3)]
    assert [(found.votes, found.standing) for [found] in results] == [(1, "disputed"), (2, "unanimous"), (2, "agreed")]


@pytest.mark.parametrize(
    ("given", "expected"), [("critical low low", "low"), ("critical high low", "high"), ("low high", "high")]
)
def test_severity_is_what_half_of_the_vendors_reach(given, expected):
    [found] = tally(panel(*(Claim("The cursor is never closed", severity=word) for word in given.split())))
    assert found.severity == expected


def test_a_finding_takes_an_explained_wording_and_the_fullest_place():
    [found] = tally(
        panel(Claim("SQL injection", "name goes in raw"), Claim("SQL injection", "", "low", "db.py", 4, SQL))
    )
    assert (found.body, found.file, found.line, found.quote) == ("name goes in raw", "db.py", 4, SQL)


def test_ranking():
    ranked = [
        finding("shown", "dismissed", "low", reproduction=SHOWN),
        finding("severe", severity="critical", by="ab", reproduction=NOT_SHOWN),
        finding("three", "unanimous", by="abc"),
        finding("two", by="ab"),
        finding("trusted", "disputed", "critical", by="b"),
        finding("distrusted", "disputed", "critical", by="a"),
        finding("invented", "unfounded", "low"),
        finding("refused", "dismissed", "critical"),
    ]
    assert rank(ranked[::-1], {"a": 0}) == ranked
    assert (agreement(ranked), agreement([])) == (0.5, 1)


@pytest.mark.parametrize(
    ("found", "blocks"),
    [
        (finding(severity="medium"), True),
        (finding(standing="unanimous", severity="low"), False),
        (finding(standing="disputed"), True),
        (finding(standing="disputed", severity="medium"), False),
        (finding(standing="unfounded"), False),
        (finding(standing="dismissed"), False),
        (finding(history="fixed"), False),
        (finding(standing="disputed", severity="medium", one_reviewer=True), True),
        (finding(standing="disputed", severity="medium", reproduction=SHOWN), True),
        (finding(standing="disputed", severity="medium", reproduction=NOT_SHOWN), False),
        (finding(standing="disputed", severity="low", reproduction=SHOWN), False),
        (finding(standing="dismissed", notes=["refuted by b: no"], reproduction=SHOWN), True),
        (finding(standing="dismissed", notes=["you dismissed it"], reproduction=SHOWN), False),
        (finding(history="fixed", reproduction=SHOWN), False),
    ],
)
def test_verdict(found, blocks):
    verdicts = [verdict([found], complete=complete) for complete in (True, False)]
    assert verdicts == (["changes", "changes"] if blocks else ["approve", "incomplete"])


def test_a_reproduced_finding_is_not_put_to_the_vote():
    found = [finding("shown", "disputed", reproduction=SHOWN), finding("claimed", "disputed")]
    assert disputes(found) == found[1:]


@pytest.mark.parametrize("seed", range(30))
def test_every_claim_is_counted_once_whatever_the_order_of_reviewers(seed):
    chance = random.Random(seed)
    titles = [*itertools.chain(*ONE_BUG, *THREE_BUGS), "", "?"]

    def claim():
        place = {"file": chance.choice([None, "a.py", "b.py"]), "line": chance.choice([None, 1, 2, 90])}
        return Claim(chance.choice(titles), severity=chance.choice(SEVERITIES), **place)

    reviews = [Review(name, chance.choice("xyz"), [claim() for _ in range(chance.randrange(12))]) for name in "abcd"]
    findings = tally(reviews)
    assert all(tally(chance.sample(reviews, 4)) == findings for _ in range(4))
    assert sorted((source.reviewer, source.index) for found in findings for source in found.sources) == [
        (review.reviewer, index) for review in reviews for index in range(len(review.claims))
    ]
    assert len({found.id for found in findings}) == len(findings)
    assert sorted(tally(reviews, weights={"a": 0, "b": 9}), key=str) == sorted(findings, key=str)


def test_comparisons_grow_with_the_number_of_claims_on_one_line(monkeypatch):
    compared = []
    monkeypatch.setattr(matching, "cosine", lambda *pair: compared.append(pair) or cosine(*pair))
    claims = [Claim(f"The cursor of query {n} is never closed", file="db.py", line=4) for n in range(660)]

    findings = tally([Review(name, name, claims) for name in "abc"])

    assert [{source.index for source in found.sources} for found in findings] == [{n} for n in range(660)]
    assert len(compared) < 40 * 1980


EARLIER = Claim("SQL injection in get_user", "name is interpolated into the query.", "high", "db.py", 4, SQL)


@pytest.mark.parametrize(
    ("change", "is_known"),
    [
        ({"line": 90, "quote": f"    {SQL}\n"}, True),
        ({"title": "get_user is open to SQL injection", "body": "The query interpolates name."}, True),
        ({"quote": f"rows = {SQL}"}, True),
        ({"file": "admin.py"}, False),
        ({"quote": SQL.replace("users", "orders")}, False),
        ({"quote": None, "title": "SQL injection in delete_user"}, False),
        ({"title": "SQL injection in delete_user"}, False),
        ({"title": "get_user leaks its cursor"}, False),
        ({"title": "get_user selects every user", "body": "The query by name has no limit."}, False),
    ],
)
def test_an_earlier_finding_is_known_by_its_file_code_and_wording(change, is_known):
    assert match_earlier([dataclasses.replace(EARLIER, **change)], [EARLIER]) == ({0: 0} if is_known else {})


def test_an_earlier_finding_accounts_for_one_new_one():
    reworded = dataclasses.replace(EARLIER, title="get_user is open to SQL injection")
    assert match_earlier([reworded, EARLIER], [Claim("Typo"), EARLIER]) == {1: 1}
