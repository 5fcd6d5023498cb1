"""Pictures reach the model through each real CLI."""

import base64
import random
import struct
import zlib

import pytest

from rig.lane_jobs import run_job, task_for
from tfx_plugin.lanes import antigravity, lane_for, pictures
from tfx_plugin.state.errors import Misuse


def png(seed):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * 32) for _ in range(32))
    parts = (b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


@pytest.mark.parametrize(("cli", "model"), [("codex", "gpt-6-luna"), ("claude", "sonnet"), ("gemini", "flash")])
@pytest.mark.extended
def test_pictures_from_anywhere_reach_the_model_also_in_a_continued_conversation(home, models, cli, model):
    lane = lane_for(cli)
    places = (home.repo / "shot.png", "Desktop/a, b @화면.jpg", "later")
    paths = [home.write(place, png(seed)) for seed, place in enumerate(places)]

    def times_sent():
        return [models[cli].requests[-1].text.count(base64.b64encode(path.read_bytes()).decode()) for path in paths]

    first = run_job(lane, task_for(lane, home, access="read", model=model, images=paths[:2]))
    assert first.finished and times_sent() == [1, 1, 0] and "Do the task." in models[cli].requests[-1].prompt
    later = task_for(lane, home, access="read", model=model, images=paths[2:], session=first.session, prompt="And now?")
    assert run_job(lane, later).finished
    assert times_sent() == [1, 1, 1] and "And now?" in models[cli].requests[-1].prompt


def test_what_is_no_picture_is_refused(tmp_path):
    (tmp_path / "text.png").write_text("words")
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(pictures.MAX_BYTES + 1)
    for name, reason in {"text.png": "not a PNG", "huge.png": "over 20 MB", "missing.png": "not a file"}.items():
        with pytest.raises(Misuse, match=reason):
            pictures.load(tmp_path / name)


def test_antigravity_refuses_a_picture(home):
    with pytest.raises(Misuse, match="cannot give agy a picture"):
        antigravity.launch(task_for(antigravity, home, access="write", model="", images=[home.write("a.png", png(0))]))
