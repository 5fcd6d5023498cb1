"""Replays the cases with the given seeds, or all, and prints a line for each."""

import argparse
import sys

from bench.faults import SEEDS, campaign


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, metavar="SEED")
    all_hold = True
    for result in campaign(parser.parse_args().seeds or SEEDS):
        print(result, flush=True)
        all_hold &= not result.broken
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
