from hypothesis import given, settings
from hypothesis import strategies as st

from tfx_plugin.hooks.loop import rules
from tfx_plugin.hooks.loop.rules import Facts, Loop

STOPS = st.tuples(st.sampled_from("ab"), st.sampled_from([False, False, True]), st.sampled_from([None, True, False]))
ADVICE = st.sampled_from(["VERDICT: DONE", "VERDICT: CONTINUE", "VERDICT: DONE\nor maybe not", ""])
STEPS = st.lists(st.one_of(STOPS, STOPS, ADVICE, st.sampled_from(["off", "on"])), min_size=10, max_size=50)


@settings(max_examples=300)
@given(STEPS, st.integers(1, 5), st.integers(5, 80))
def test_off_always_wins_caps_are_final_and_done_is_proven(steps, max_rounds, deadline):
    loop, is_off, cleared, demands = Loop(max_rounds, deadline), False, None, 0
    for now, step in enumerate(steps):
        before, demand = loop, None
        if step == "off":
            loop, is_off = rules.switched_off(loop), True
        elif step == "on":
            loop, is_off, demands = rules.resumed(loop, now), False, 0
        elif isinstance(step, str):
            loop = rules.advised(rules.briefed(loop), step)
            if rules.expects_advice(before):
                cleared = before.tree if step == "VERDICT: DONE" else None
        else:
            tree, busy, passed = step
            loop, demand = rules.at_stop(loop, Facts(now, tree, busy, passed))
            assert not (demand and (is_off or busy or now >= deadline))
            assert demand != "recap" or (passed and cleared == tree)
        demands += bool(demand)
        assert before.round <= loop.round <= max_rounds
        assert demands <= max_rounds * (rules.MAX_MISSING_VERDICTS + rules.MAX_IDLE_ROUNDS)
        if before.status in rules.FINAL:
            assert (loop, demand) == (before, None)
