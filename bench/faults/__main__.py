"""Runs the cases with the given seeds, or all, and prints a line as each ends."""

import argparse
import sys

from bench.faults import AT_ONCE, SEEDS, campaign, summary
from bench.faults.injectors import FAULTS
from bench.faults.scenarios import SCENARIOS
from bench.faults.schedule import case_of


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    if not (seeds := range(int(first), int(last or first) + 1)):
        raise ValueError
    return seeds


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seed_range, metavar="SEED|FIRST-LAST")
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, metavar="NAME", help="only its cases")
    parser.add_argument("--fault", action="append", choices=FAULTS, metavar="NAME", help="only its cases")
    parser.add_argument("--at-once", type=int, default=AT_ONCE, metavar="N", help="how many scenarios run at a time")
    args = parser.parse_args()
    cases = (case_of(seed) for span in args.seeds or [SEEDS] for seed in span)
    scenarios, faults = args.scenario or SCENARIOS, args.fault or FAULTS
    if not (seeds := [case.seed for case in cases if case.scenario in scenarios and case.fault in faults]):
        parser.error("none of those seeds has that scenario and fault")
    results = []
    for result in campaign(seeds, args.at_once):
        print(result, flush=True)
        results.append(result)
    print(*summary(results), sep="\n")
    return 1 if any(result.broken for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
