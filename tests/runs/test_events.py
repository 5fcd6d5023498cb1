import json
from unittest import mock

from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.lanes import lane_for
from tfx_plugin.runs import job

LIMIT = 120


@given(st.lists(st.text(max_size=40), min_size=1, max_size=6), st.lists(st.integers(0, 600), max_size=8))
def test_however_the_output_is_cut_up_the_answer_is_the_last_message_or_none(tmp_path_factory, texts, cuts):
    lines = [json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": text}}) for text in texts]
    stream = "".join(f"{line}\n" for line in lines).encode()
    path = tmp_path_factory.mktemp("events") / "events"
    with (
        path.open("wb", buffering=0) as out,
        path.open("rb") as file,
        mock.patch.object(job, "MAX_EVENT_BYTES", LIMIT),
    ):
        feed = job.EventReader(file, lane_for("codex"), lambda _: None)
        edges = [0, *sorted(cuts)]
        for start, end in zip(edges, [*edges[1:], None], strict=True):
            out.write(stream[start:end])
            feed.read_some()
        assert feed.read_rest().answer == (texts[-1] if len(lines[-1]) < LIMIT else "")
