import json

from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.config.json_text import drop, parse, put

KEYS = st.text('ab"{},:é\\ ', max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)
DOCUMENTS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)
LAYOUTS = st.tuples(st.sampled_from([None, 0, 2, 4, "\t"]), st.sampled_from(["\n", "\r\n"]))


def written(document, layout):
    indent, newline = layout
    return (json.dumps(document, indent=indent, ensure_ascii=False) + "\n").replace("\n", newline)


@given(DOCUMENTS, LAYOUTS, VALUES)
def test_an_added_value_follows_the_layout_and_leaves_no_trace(document, layout, value):
    text = written(document, layout)

    added = put(text, ["ours", "inner"], value)

    assert added == written(document | {"ours": {"inner": value}}, layout)
    assert drop(added, ["ours"]) == text


@given(DOCUMENTS, LAYOUTS, VALUES, st.data())
def test_any_member_can_be_replaced_or_removed(document, layout, value, data):
    text, key = written(document, layout), data.draw(st.sampled_from(list(document)))

    assert put(text, [key], value) == written(document | {key: value}, layout)
    assert drop(text, [key]) == written({name: document[name] for name in document if name != key}, layout)


def test_of_two_members_with_one_key_the_last_is_changed():
    assert put('{"a": 1.50, "a": 2}', ["a"], 3) == '{"a": 1.50, "a": 3}'


TRICKY = st.text(alphabet='a"\\/*{},: \n한', max_size=4)


@given(
    servers=st.dictionaries(TRICKY, TRICKY, min_size=1, max_size=3),
    gaps=st.lists(st.sampled_from(["", " ", "\r\n", '// "},\n', '/* ",} */']), min_size=13, max_size=13),
)
def test_editing_one_json_member_keeps_the_others_and_every_comment(servers, gaps):
    gap = iter(gaps)
    members = (f"{next(gap)}{json.dumps(k)}:{json.dumps(v)}{next(gap)}" for k, v in servers.items())
    text = f'{next(gap)}{{"s":{next(gap)}{{{",".join(members)}}}{next(gap)}}}'

    added = put(text, ["s", "new"], {"k": [1]})

    assert parse(added) == {"s": servers | {"new": {"k": [1]}}}
    assert drop(added, ["s", "new"]) == text
    for name in servers:
        dropped = drop(text, ["s", name])
        assert parse(dropped) == {"s": {k: v for k, v in servers.items() if k != name}}
        assert all(dropped.count(comment) == text.count(comment) for comment in ('// "},', '/* ",} */'))
