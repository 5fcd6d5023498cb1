"""Runs the named benchmarks, or all, and fails if a figure misses its target."""

import argparse
import importlib
import sys
from pathlib import Path

BENCHMARKS = (
    "dispatch", "session", "team", "review", "consensus", "live", "dashboard", "index", "fleet",
    "large", "sandbox", "proof", "faults", "queue",
)  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--review-findings", type=Path, metavar="PATH", help="labelled reviews, for consensus")
    parser.add_argument("--review-comments", type=Path, metavar="PATH", help="labelled comments, for consensus")
    args = parser.parse_args()
    inputs = {"consensus": [args.review_findings, args.review_comments]}
    if unknown := set(args.names) - set(BENCHMARKS):
        sys.exit(f"there is no benchmark {', '.join(unknown)}; use: {', '.join(BENCHMARKS)}")
    all_hold = True
    for name in args.names or BENCHMARKS:
        for figure in importlib.import_module(f"bench.{name}").figures(*inputs.get(name, [])):
            print(figure, flush=True)
            all_hold &= figure.holds
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
