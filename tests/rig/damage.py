"""Real JSON with some of its parts gone or replaced, which gets deeper into a reader than noise would."""

import copy

from hypothesis import strategies as st

_ODD = [None, True, -1, 10**30, 1e308, float("inf"), float("nan"), "", "\0", "\ud800", "../..", "x" * 5000, [], [1], {}]
_GONE = object()


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


@st.composite
def damaged(draw, value):
    value = copy.deepcopy(value)
    for _ in range(draw(st.integers(1, 2))):
        if places := list(_places(value)):
            holder, key = places[draw(st.integers(0, len(places) - 1))]
            if (junk := draw(st.sampled_from([_GONE, *_ODD]) | st.text(max_size=8))) is _GONE:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(junk)
    return value
