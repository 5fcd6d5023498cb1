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
_TEXT = "seq 10000000 21111110"
_LOUD_CHECKS = {"a file": f"test ! -e made || {_TEXT} > out.csv", "its log": _TEXT}


def figures() -> Iterator[Figure]:
    for signed_in in (False, True):
        with user() as (home, _):
            home.commit(CALCULATOR)
            if signed_in:
                codex_account.sign_in(home)
            name = f"tfx auto / codex exec, {'subscription' if signed_in else 'own provider'}"
            auto = functools.partial(succeed, home, TFX, "auto", "say ok")
            bare = functools.partial(succeed, home, *_BARE, stdin="say ok")
            yield ratio(name, auto, bare, at_most=1.4, rounds=60)
    for shape, flood in _FLOODS.items():
        yield Figure(f"supervisor's peak memory, 200 MB as {shape}", _peak_megabytes(flood), 60, " MB")
    for place, check in _LOUD_CHECKS.items():
        yield Figure(f"peak memory, a check writes 100 MB to {place}", _peak_with_check(check), 150, " MB")


def _peak_with_check(check: str) -> float:
    """The supervisor's high-water mark, watched to its end, since the last snapshot comes after the check."""
    with user() as (home, _):
        home.commit(CALCULATOR)
        faulty.codex(home, "open('made', 'w').close()\nfinish()")
        tfx = Tfx(home)
        peak = _high_water_mark(tfx("auto", "fix it", "--async", "--check", check)["pid"])
        if (run := tfx("wait"))["status"] != "done":
            raise RuntimeError(f"the run failed: {run['error']}")
        return peak


def _high_water_mark(pid: int) -> float:
    peak = 0
    with contextlib.suppress(OSError):
        while found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            peak = int(found[1])
            time.sleep(0.005)
    return peak * 1024 / 1e6


def _peak_megabytes(flood: str) -> float:
    with user() as (home, _):
        faulty.codex(home, f"{flood}\nfinish()")
        tfx = Tfx(home)
        # The check keeps the supervisor alive for a last look at the kernel's high-water mark.
        peak = _high_water_mark(tfx("auto", "print", "--async", "--check", "sleep 1")["pid"])
        if tfx("wait")["answer"] != "finished":
            raise RuntimeError("the answer was lost in the flood")
        return peak
