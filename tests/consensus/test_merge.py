import json

import click
import pytest

from tfx_plugin.cli.findings_text import findings_text
from tfx_plugin.consensus.findings import Claim, Finding, Review, Source, read_review_files
from tfx_plugin.state.errors import Misuse

LEAK = {"title": "The cursor is never closed", "severity": "high", "file": "db.py", "line": 4}
CLEAN = json.dumps({"reviewer": "codex", "findings": [LEAK]}, indent=2)


def read(tmp_path, *texts):
    paths = [tmp_path / f"{name}.json" for name in ("codex", "claude")[: len(texts)]]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return read_review_files(paths)


def test_merge_votes_on_saved_reviews(tfx, home):
    home.write(home.repo / "one.json", CLEAN)
    home.write(
        home.repo / "claude.json",
        json.dumps([{"title": "오타 \x1b[2J"}, {"title": "Unclosed cursor", "body": "It leaks."}]),
    )
    home.write(home.repo / "gemini.json", '{"findings": []}')
    merged = tfx("consensus", "merge", "one.json", "claude.json", "gemini.json")
    agreed, disputed = merged["findings"]
    assert (merged.exit_code, merged["verdict"], disputed["standing"]) == (0, "changes", "disputed")
    assert agreed.items() >= {**LEAK, "title": "Unclosed cursor", "votes": 2, "standing": "agreed"}.items()
    assert agreed["sources"] == [
        {"reviewer": "claude", "index": 1, "title": "Unclosed cursor", "body": "It leaks."},
        {"reviewer": "codex", "index": 0, "title": LEAK["title"], "body": ""},
    ]

    text = tfx.text("consensus", "merge", "gemini.json", "claude.json", "one.json").stdout
    assert f"db.py:4  claude, codex · id {agreed['id']}" in text
    assert "codex: The cursor is never closed" in text
    assert "오타 \\x1b[2J" in text
    assert text.endswith("needs changes  1 agreed, 1 disputed · reviewed by claude, codex, gemini\n")

    missing = tfx("consensus", "merge", "one.json", "gone.json")
    assert (missing.exit_code, missing["error"]["message"]) == (2, "there is no file gone.json")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"[codex] My review:\r\n```JSON\r\n{CLEAN}\r\n```\r\nThat is all.",
        f"```python\nprint()\n```\n```\n{CLEAN}\n```",
        json.dumps([LEAK]),
        json.dumps([{**LEAK, "severity": " HIGH", "line": "4-6", "body": None, "quote": "", "confidence": 0.9}]),
        json.dumps({"Findings": [{key.title(): value for key, value in LEAK.items()}]}),
    ],
)
def test_a_review_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [Review("codex", "codex", [Claim(**LEAK)])]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([" \n"], "it is empty"),
        (["Looks good to me."], "breaks at line 1"),
        (["Review:\n```json\n[\n{]\n```"], "breaks at line 4"),
        ([CLEAN[:-9]], "its JSON breaks"),
        (["[" * 100_000], "is not a review"),
        ([f"```json\n{CLEAN}\n```\n```json\n[]\n```"], "2 fenced blocks"),
        (['{"issues": []}'], 'no list of "findings"'),
        (['{"findings": [{"title": "x"}], "findings": []}'], "given twice"),
        (['[{"title": "x"}, {"body": "y"}]'], 'in findings[1], there is no "title"'),
        (['[{"title": "x", "severity": "spicy"}]'], "'spicy' is none of critical"),
        (['[{"title": "x", "line": true}]'], "not a line number"),
        (['[{"title": "x", "file": ["a"]}]'], '"file" is not text'),
        ([CLEAN, CLEAN.replace("codex", "Codex")], "who has one vote"),
        ([json.dumps([{"title": "x"}] * 2001)], "over 2,000 findings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unclear_review_is_refused_with_its_cause(tmp_path, texts, cause):
    with pytest.raises(Misuse) as refusal:
        read(tmp_path, *texts)
    assert cause in refusal.value.message


def test_an_open_finding_is_shown_in_full_and_the_rest_briefly():
    def finding(name, standing, **fields):
        return Finding(
            **LEAK, body="It leaks.", id=name, votes=1, standing=standing, sources=[Source("codex", 0)], **fields
        )

    findings = [
        finding("aaaaaa", "agreed", history="fixed"),
        finding("bbbbbb", "disputed", quote="    db.cursor()", history="open", notes=["claude could not confirm it"]),
        finding("cccccc", "unfounded", notes=["there is no db.py"]),
    ]
    assert click.unstyle(findings_text(findings)).splitlines() == [
        "Disputed (1)  reported by only one vendor: check before you act",
        "",
        "  high      The cursor is never closed",
        "            db.py:4  codex · still open · id bbbbbb",
        "            │ db.cursor()",
        "            It leaks.",
        "            note: claude could not confirm it",
        "",
        "Fixed (1)",
        "  aaaaaa    The cursor is never closed  db.py:4",
        "",
        "Unfounded (1)  not supported by the code",
        "  cccccc    The cursor is never closed  db.py:4",
        "            there is no db.py",
    ]
