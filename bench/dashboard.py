"""The dashboard and `tfx status` with 10,000 runs against 10. The runs are made up; the hub is real."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from unittest import mock

from bench.harness import Figure, ratio, succeed, user
from rig.history import add_run
from rig.hub import Hub
from rig.tfx import TFX, Tfx
from tfx_plugin.consensus.findings import Finding
from tfx_plugin.runs.records import encode
from tfx_plugin.runs.store import Store

_FEW, _MANY = 10, 10_000
_SPANS = {"an hour": 3600, "a week": 7 * 86400, "30 days": 30 * 86400}
_REQUESTS = ("runs", "runs/r00001", "choices", "figures?days=7", "figures?days=30")
_SEARCHES = {
    "every run": "q=ticket",
    "nothing": "q=zebra",
    "nothing, by words that are each common": "q=login+invoice",
    "the oldest run": "q=leap+year",
    "the oldest run, by a common word too": "q=ticket+leap",
    "an id": "q=r00007",
    "a letter": "q=t",
    "a status and a lane": "status=failed&lane=codex",
    "nothing, by filters that are each common": "status=failed&flow=review",
}
_SUBJECTS = ("login", "invoice", "export", "checkout", "search")
_LANES = ("codex", "claude", "gemini")
_REPORT = {"reviewers": _LANES, "findings": [Finding("a bug", id="f", votes=2, standing="agreed", sources=[])]}


def figures() -> Iterator[Figure]:
    for span, seconds in _SPANS.items():
        with _history(_MANY, seconds) as many, _history(_FEW, seconds) as few:
            for name in many:
                yield ratio(f"{name}: {_MANY:,} runs in {span} / {_FEW}", many[name], few[name], at_most=2, rounds=20)


@contextlib.contextmanager
def _history(size: int, seconds: float) -> Iterator[dict[str, Callable[[], object]]]:
    """What to time, for a user with `size` runs spread over `seconds`. A tenth are reviews by three lanes."""
    with user() as (home, _):
        with mock.patch.dict(os.environ, home.env, clear=True), Store() as store:
            for number in range(size):
                is_review = number % 10 == 0
                record = add_run(
                    *(store, f"r{number:05}", home.repo),
                    age=seconds * number / size,
                    status="done" if number % 7 != 6 or is_review else "failed",
                    title=f"Fix the {_SUBJECTS[number % 5]} test of ticket {number}"
                    + " in a leap year" * (number == size - 1),
                    flow="review" if is_review else "quick",
                    lanes=_LANES if is_review else [_LANES[number % 3]],
                )
                if is_review:
                    record.folder.mkdir(parents=True)
                    (record.folder / "report.json").write_text(encode(_REPORT))
        hub = Hub(Tfx(home))
        requests = {path: functools.partial(_get, hub, path) for path in _REQUESTS}
        requests |= {
            f"search for {name}": functools.partial(_get, hub, f"runs?{query}") for name, query in _SEARCHES.items()
        }
        yield {**requests, "tfx status": functools.partial(succeed, home, TFX, "status")}


def _get(hub: Hub, path: str) -> None:
    response = hub.request("GET", f"/dashboard/api/{path}")
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {response.text}")
