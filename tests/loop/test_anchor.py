import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.hooks.loop import anchor
from tfx_plugin.state.errors import Misuse

CLEAN = "---\nkind: purpose\ncheck: pytest -k 'a: b'\nrounds: 5\nhours: 1.5\n---\n# 정리\n\nKeep it tidy.\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("---\n", "--- \n\n").replace("kind: purpose", "# why\n Kind :  Purpose "),
        CLEAN.replace("pytest -k 'a: b'", "\"pytest -k 'a: b'\""),
        CLEAN.replace("pytest -k 'a: b'", "`pytest -k 'a: b'`"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    (tmp_path / "a.md").write_bytes(saved.encode())
    assert anchor.read(str(tmp_path / "a.md")) == ("purpose", "pytest -k 'a: b'", 5, 1.5, "# 정리\n\nKeep it tidy.")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (" \n", "is empty"),
        ("# Title\n" + CLEAN, "outside its settings"),
        ("---\ncheck: make\nGoal", "outside its settings"),
        (CLEAN.replace("check", "chek"), "unknown or repeated"),
        (CLEAN.replace("rounds: 5", "check: true"), "unknown or repeated"),
        (CLEAN.replace("pytest", "\x1b[8mpytest"), "one plain line"),
        (CLEAN.replace("1.5", "1,5"), "hours is `1,5`"),
        (CLEAN.replace("rounds: 5", "rounds: 0"), "rounds is `0`"),
        ("x" * 8001, "over 8,000"),
    ],
    ids=range(9),
)
def test_what_is_unclear_is_refused_with_its_cause(source, cause):
    with pytest.raises(Misuse, match=cause):
        anchor.parse(source)


@given(st.lists(st.sampled_from([*CLEAN.splitlines(), "check:", "rounds: ²", "hours: nan", ":", ""])))
def test_a_check_is_never_dropped_in_silence(lines):
    with contextlib.suppress(Misuse):
        parsed = anchor.parse("\n".join(lines))
        assert parsed.check or "check:" in lines or not any(line.startswith("check") for line in lines)
