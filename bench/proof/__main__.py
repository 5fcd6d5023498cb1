"""Runs the cases whose "project: case" matches a pattern: python -m bench.proof 'inflection: fix'"""

import sys

from bench.proof import figures

if __name__ == "__main__":
    for figure in figures(*sys.argv[1:2]):
        print(figure)
