import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.cli.typed import split
from tfx_plugin.state.errors import Misuse

FLAGS = {"--cli": True, "--check": True, "--access": True, "--async": False}


@pytest.mark.parametrize(
    ("typed", "task", "flags"),
    [
        ('"fix the failing test"\n', "fix the failing test", []),
        ("don't break it --cli claude --async", "don't break it", ["--cli=claude", "--async"]),
        ("--cli=codex fix it --check 'pytest -k \"a b\"'", "fix it", ["--cli=codex", '--check=pytest -k "a b"']),
        ('"document --access full"', "document --access full", []),
        ('"say "hi" twice" --async', 'say "hi" twice', ["--async"]),
        ("“fix it” --async", "fix it", ["--async"]),
        ('"foo" is not defined', '"foo" is not defined', []),
        ('"foo" should be "bar"', '"foo" should be "bar"', []),
        ("explain --check to me please", "explain --check to me please", []),
        (r'"rename \"a\""', 'rename "a"', []),
        ("3:codex fix it", "fix it", ["--parallel=3", "--cli=codex"]),
        ("add a flag --verbose", "add a flag --verbose", []),
        ("document the flag --check", "document the flag --check", []),
        ("mend this:\n$ tool --access full", "mend this:\n$ tool --access full", []),
        ("mend this:\nlog\n--cli claude", "mend this:\nlog", ["--cli=claude"]),
        ("--async -- --cli is broken --async", "--cli is broken --async", ["--async"]),
        ('"fix it" --bogus', "fix it", ["--bogus"]),
    ],
)
def test_flags_count_only_around_the_task(typed, task, flags):
    parts = split(typed, FLAGS)
    assert (parts.task, parts.flags) == (task, flags)


@given(
    st.lists(st.sampled_from(["--access", "full", "--async", " ", "\n", "'", "$(x)", "`", "#", "한", "="])).map("".join)
)
def test_a_quoted_task_comes_out_whole_and_later_flags_survive(task):
    parts = split(f'"{task}" --cli claude', FLAGS)
    assert (parts.task, parts.flags) == (task, ["--cli=claude"])


@given(st.text(alphabet="-aces\"' \n="))
def test_the_task_is_always_a_piece_of_what_was_typed(typed):
    with contextlib.suppress(Misuse):
        assert split(typed, FLAGS).task in typed


@pytest.mark.parametrize("typed", ['"fix it" --cli claude --check npm test', "fix it --access read --check npm test"])
def test_flags_that_cannot_be_read_are_not_dropped_in_silence(typed):
    with pytest.raises(Misuse):
        split(typed, FLAGS)
