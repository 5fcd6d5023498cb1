import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig import agy
from rig.lane_jobs import run_job, task_for
from rig.replies import Refuse, Shell, Write
from tfx_plugin.lanes import MAX_ANSWER_CHARS, Tokens, Transcript, antigravity
from tfx_plugin.state.errors import TfxError

PROMPT = 'Task:\n/usage "고쳐줘" $(x)\r\n'


def task(home, **changes):
    return task_for(antigravity, home, **{"access": "write", "model": "gemini-3.1-pro", "prompt": PROMPT} | changes)


def launch(home, **changes):
    return antigravity.launch(task(home, **changes))


def run(home, **changes):
    """Run a job on the stand-in, and give its transcript and its failure."""
    transcript = run_job(antigravity, task(home, **changes))
    return transcript, transcript.failure


def test_a_writer_edits_in_the_sandbox_and_its_refused_commands_are_shown(home):
    stand_in = agy.install(home, Write("fixed.py", "pass"), Shell("touch ran"), "fixed")
    transcript, failure = run(home)
    assert (transcript.answer, transcript.finished, failure) == ("fixed", True, None)
    assert transcript.tokens == Tokens(100, 10)
    assert "touch ran" in transcript.notices[0]
    assert {path.name for path in home.repo.iterdir()} == {".git", "fixed.py"}

    resumed, _ = run(home, session=transcript.session)
    assert resumed.session == transcript.session
    assert [(call.prompt, "--sandbox" in call.argv) for call in stand_in.calls] == [(PROMPT, True)] * 2


def test_only_full_access_skips_permissions(home):
    agy.install(home, Shell("touch ran"), "done")
    run(home, access="full")
    assert (home.repo / "ran").exists()
    assert launch(home, access="read").argv == launch(home, access="write").argv
    with pytest.raises(TfxError, match="network"):
        launch(home, access="network")


@pytest.mark.parametrize(
    ("model", "asked", "given"), [("gemini-3.1-pro-high", "low", "high"), ("gemini-3.1-pro", "xhigh", "high")]
)
def test_effort_is_one_that_agy_accepts(home, model, asked, given):
    agy.install(home)
    assert run(home, model=model, effort=asked)[0].finished
    assert launch(home, model=model, effort=asked).effort == given


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([Refuse(401)], "auth"),
        ([Refuse(503)], "overloaded"),
        ([Refuse(400)], "crashed"),
        ([Shell("ls"), ""], "empty"),
        ([agy.TimeOut("half")], "timeout"),
        ([agy.TimeOut("half", before_1_5=True)], "timeout"),
    ],
)
def test_a_failure_becomes_an_outcome(home, replies, outcome):
    agy.install(home, *replies)
    assert run(home)[1].outcome == outcome


def test_a_spent_quota_says_when_it_lifts(home):
    agy.install(home, Refuse(429))
    _, failure = run(home)
    assert (failure.outcome, failure.message) == ("quota", "Individual quota reached. Resets in 4h53m54s.")
    assert failure.resets_at == pytest.approx(time.time() + 17634, abs=60)


def test_a_streamed_answer_stays_bounded():
    transcript = Transcript()
    step = {"step_type": "agent_response", "text_delta": "x" * 999}
    for _ in range(5000):
        antigravity.read_event({"event": "step_update", "step_update": step}, transcript)
    assert (len(transcript.answer), transcript.finished) == (MAX_ANSWER_CHARS, False)


def test_a_key_is_billed_only_once_the_settings_choose_it(home):
    assert antigravity.billing("agy", home.env, None) == "subscription"
    home.write(".gemini/antigravity-cli/settings.json", '\ufeff{"modelProvider": "gemini"}')
    assert antigravity.billing("agy", home.env, None) == "api"
    home.write(".gemini/antigravity-cli/settings.json", "{")
    assert antigravity.billing("agy", home.env, None) == "unknown"


@given(st.dictionaries(st.sampled_from([3600, 60, 1]), st.integers(0, 999), min_size=1))
def test_a_wait_is_read_back_to_the_second(counts):
    units = {3600: "h", 60: "m", 1: "s"}
    wait = "".join(f"{counts[size]}{letter}" for size, letter in units.items() if size in counts)
    seconds = sum(size * count for size, count in counts.items())
    assert antigravity.seconds_to_reset(f"Quota reached. Resets in {wait}.") == seconds


@given(st.text("0123456789 .dx-"))
def test_nonsense_names_no_wait(text):
    assert antigravity.seconds_to_reset(f"Resets in {text}") is None


@pytest.mark.parametrize(("access", "added"), [("read", ["repo", "cache"]), ("write", ["cache"])])
def test_a_writer_in_a_subfolder_is_not_given_the_top_which_it_could_change(home, access, added):
    argv = launch(home, access=access, cwd=home.repo / "sub", top=home.repo, writable=[home.root / "cache"]).argv
    assert [argv[at + 1] for at, word in enumerate(argv) if word == "--add-dir"] == [str(home.root / n) for n in added]
