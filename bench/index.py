"""The map of a real package: Hypothesis, which the tests use."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import hypothesis

from bench.harness import Figure, succeed, user
from rig.tfx import TFX

# Model-labelled: its public classes, and the core of its engine.
_MAIN_CLASSES = (
    "SearchStrategy", "settings", "HealthCheck", "Phase", "example", "ExampleDatabase", "RuleBasedStateMachine",
    "ConjectureData", "ConjectureRunner", "Shrinker",
)  # fmt: skip


def figures() -> Iterator[Figure]:
    with user() as (home, _):
        package = shutil.copytree(Path(hypothesis.__file__).parent, home.repo / "hypothesis")
        sources = [path.read_bytes() for path in package.rglob("*.py")]
        drawn = json.loads(succeed(home, TFX, "index", "--json"))
    size, source_size = len(drawn["text"].encode()), sum(map(len, sources))
    lines = sum(source.count(b"\n") for source in sources)
    missing = [name for name in _MAIN_CLASSES if not re.search(rf"class {name}\b", drawn["text"])]
    yield Figure(
        f"map of Hypothesis ({lines:,} lines), smaller by",
        100 * (1 - size / source_size),
        unit="%",
        at_least=94,
        detail=f"{size:,} / {source_size:,} bytes",
    )
    yield Figure("its estimated tokens", drawn["tokens"], at_most=3000)
    yield Figure(f"of its {len(_MAIN_CLASSES)} main classes, not named", len(missing), 0, detail=", ".join(missing))
