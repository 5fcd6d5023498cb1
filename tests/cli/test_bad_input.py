import re

import click
import pytest

from rig.command_line import parse
from rig.tfx import Result


@pytest.mark.parametrize(
    ("args", "stdin", "cause"),
    [
        (["auto"], "", "empty"),
        (["auto", "-"], " \n", "empty"),
        (["auto", "-"], "x" * 1_000_001, "over 1 MB"),
        (["auto", "fix it", "--role", "excutor"], "", "no role 'excutor'"),
        (["auto", "fix it", "--cli", "cursor"], "", "no lane 'cursor'"),
        (["auto", "fix it", "--bogus"], "", "--bogus"),
        (["auto", "--typed", "-"], '"fix it" --bogus', "--bogus"),
        (["auto", "fix it", "--skill", "none"], "", "no skill 'none'"),
        (["auto", "fix it", "--check", " "], "", "not a command"),
        (["auto", "review it", "--access", "full"], "", "read-only role"),
        (["auto", "fix it", "--skill", "~nobody7/x"], "", "no skill"),
        (["auto", "fix it", "--parallel", "11"], "", "limit of 10"),
        (["auto", "fix it", "--race"], "", "needs a check"),
        (["auto", "fix it", "--race", "--parallel", "2"], "", "no effect on a race"),
        (["auto", "fix it", "--race", "--cli", "codex"], "", "no effect on a race"),
        (["auto", "fix it", "--max-iterations", "5"], "", "does not go with"),
        (["auto", "why?", "--shape", "debate"], "", "for consensus mode"),
        (["auto", "why?", "--mode", "consensus", "--analysis-prompt-file", "none.md"], "", "missing or empty"),
        (["debate", "which?", "--options", "A, B"], "", "2 to 8"),
        (["panel", "how?", "--experts", "cursor:DBA"], "", "no lane 'cursor'"),
        (["reply", "a", "smaller", "change"], "", "too short"),
        (["wait", "zzzz"], "", "no run 'zzzz'"),
        (["undo"], "", "no run has changed"),
        (["nonsense"], "", "nonsense"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_misuse_gets_one_error_with_a_fix_before_any_model_is_called(tfx, models, args, stdin, cause):
    refusal = tfx(*args, stdin=stdin)
    assert refusal.exit_code == 2 and cause in refusal["error"]["message"] and refusal["error"]["fix"]
    assert models.codex.requests == []


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["stauts"], "`tfx status`"),
        (["/tfx-deep-review"], "`tfx review --deep`"),
        (["tfx-doctor"], "`tfx doctor`"),
        (["mend the login", "--cli", "codex"], "`tfx auto 'mend the login' --cli codex`"),
    ],
)
def test_an_unknown_command_is_answered_with_the_one_that_was_meant(words, meant):
    with pytest.raises(click.UsageError) as refusal:
        parse(words)
    assert meant in refusal.value.message


def test_help_is_by_task_and_cuts_no_sentence_short(tfx):
    menu, steps = (tfx.text("help", *words).stdout for words in ([], ["tx"]))
    assert re.search(r"^Follow a run:\n  status ", menu, re.M)
    assert re.findall(r"^  (\w+)  ", steps, re.M)[:5] == ["open", "plan", "apply", "verify", "close"]
    assert not re.search(r"\w\.\.\.$", menu + steps, re.M)


def test_a_task_that_looks_like_flags_is_still_the_task(tfx, models):
    assert tfx("auto", "--access full is broken")["access"] == "write"
    assert "--access full is broken" in models.codex.requests[0].prompt
    assert Result(tfx.text("auto", "--json", "--", "--async"))["status"] == "done"


def test_a_task_of_just_one_megabyte_arrives(tfx, models):
    assert tfx("auto", "-", stdin="x" * 1_000_000)["status"] == "done"
    assert "x" * 1_000_000 in models.codex.requests[0].prompt


def test_a_state_folder_that_cannot_be_made(tfx, home):
    refusal = tfx("auto", "fix it", env={"XDG_STATE_HOME": str(home.repo / "calc.py")})
    assert refusal.exit_code == 1 and "XDG_STATE_HOME" in refusal["error"]["fix"]


def test_a_damaged_store_is_named_and_left_alone(tfx, home):
    store = home.write(home.state / "runs.db", "junk " * 100)
    assert "damaged" in tfx("status")["error"]["message"]
    assert store.read_text() == "junk " * 100
