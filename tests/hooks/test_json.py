"""The hooks' JSON is that of the standard library."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.home import PROJECT
from tfx_plugin.state import files

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def outcome(loads, data):
    try:
        return repr(loads(data))
    except ValueError:
        return None


@given(VALUES, st.sampled_from(["utf-8", "utf-8-sig"]), st.text('{}[]",:\\ \n\f1', max_size=2), st.integers(0))
def test_whole_and_damaged_text_is_read_and_written_as_json_does(value, encoding, damage, place):
    text = files.json_text(value)
    assert text == json.dumps(value)
    place %= len(text) + 1
    data = (text[:place] + damage + text[place:]).encode(encoding)
    assert outcome(files.parse_json, data) == outcome(json.loads, data)


def test_what_json_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="set"):
        files.json_text({"a": set()})


def test_bad_text_is_a_value_error_before_json_is_imported():
    program = "from tfx_plugin.state import files; files.parse_json(b'{1')"
    done = subprocess.run([sys.executable, "-S", "-c", program], cwd=PROJECT, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].startswith(("ValueError", "json.decoder.JSONDecodeError"))
