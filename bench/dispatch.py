"""What `tfx auto` adds to a bare `codex exec`, and the supervisor's memory under a flood of output."""

import contextlib
import functools
import re
import time
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Figure, ratio, succeed, user
from rig import codex_account, faulty
from rig.tfx import CALCULATOR, TFX, Tfx

_BARE = ("codex", "exec", "--json", "--sandbox", "workspace-write", "--model", "gpt-6.1-sol", "-")
_FLOODS = {
    "small events": "for _ in range(100_000): say('x' * 2000)",
    "5 MB events": "for _ in range(40): say('x' * 5_000_000)",
    "one line": "for _ in range(200): sys.stdout.write('x' * 1_000_000)\nprint()",
}


def figures() -> Iterator[Figure]:
    for signed_in in (False, True):
        with user() as (home, _):
            home.commit(CALCULATOR)
            if signed_in:
                codex_account.sign_in(home)
            yield ratio(
                f"tfx auto / codex exec, {'subscription' if signed_in else 'own provider'}",
                functools.partial(succeed, home, TFX, "auto", "say ok"),
                functools.partial(succeed, home, *_BARE, stdin="say ok"),
                at_most=2.0,
                rounds=20,
            )
    for shape, flood in _FLOODS.items():
        yield Figure(f"supervisor's peak memory, 200 MB as {shape}", _peak_megabytes(flood), 60, " MB")


def _peak_megabytes(flood: str) -> float:
    with user() as (home, _):
        faulty.codex(home, f"{flood}\nfinish()")
        tfx = Tfx(home)
        # The check keeps the supervisor alive for a last look at the kernel's high-water mark.
        status = Path(f"/proc/{tfx('auto', 'print', '--async', '--check', 'sleep 1')['pid']}/status")
        peak = 0
        with contextlib.suppress(OSError):
            while found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text()):
                peak = int(found[1])
                time.sleep(0.05)
        if tfx("wait")["answer"] != "finished":
            raise RuntimeError("the answer was lost in the flood")
        return peak * 1024 / 1e6
