"""Runs the named benchmarks, or all, and fails if a figure is over its target."""

import importlib
import sys

BENCHMARKS = ("dispatch", "session", "team", "consensus")


def main(names: list[str]) -> int:
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"there is no benchmark {', '.join(unknown)}; use: {', '.join(BENCHMARKS)}")
    all_hold = True
    for name in names or BENCHMARKS:
        for figure in importlib.import_module(f"bench.{name}").figures():
            print(figure, flush=True)
            all_hold &= figure.holds
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
