"""What `tfx live ask` adds to the model's own time, which for the scripted model is next to none."""

import json
import statistics
import time
from collections.abc import Iterator
from typing import Any

from bench.harness import Figure, succeed, user
from rig.live import TFX_LIVE, trust_in_codex
from rig.tfx import CALCULATOR

_ROUNDS = 10
_TARGETS = (("claude", "socket", 1), ("codex", "app-server", 1), ("claude", "tmux", None), ("codex", "tmux", None))


def figures() -> Iterator[Figure]:
    with user() as (home, _):
        home.commit(CALCULATOR)
        trust_in_codex(home)
        for cli in ("claude", "codex"):
            succeed(home, TFX_LIVE, "start", "--cli", cli, "--session", cli)
        for cli, transport, at_most in _TARGETS:
            times = [_ask(home, cli, transport) for _ in range(_ROUNDS + 1)][1:]
            name = f"tfx live ask, idle {cli} over {transport}"
            yield Figure(name, statistics.median(times), at_most, " s", f"slowest {max(times):.2f} s")


def _ask(home: Any, session: str, transport: str) -> float:
    started = time.perf_counter()
    printed = succeed(home, TFX_LIVE, "ask", "--session", session, "--transport", transport, "--json", "say ok")
    if json.loads(printed)["answer"] != "ok":
        raise RuntimeError(f"no answer: {printed}")
    return time.perf_counter() - started
