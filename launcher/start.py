"""The two things that bin/tfx asks of Python: `build FOLDER ARGS…` and `run LC_CTYPE ARGS…`."""

import os
import sys

ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def build(folder: str) -> None:
    from pathlib import Path

    from launcher import environment, failure

    with failure.reported():
        environment.ensure(Path(folder), Path(ROOT, "requirements", "runtime.txt"))


def run(lc_ctype: str) -> None:
    # In the C locale Python exports LC_CTYPE as it starts, and checks and workers would inherit that.
    if lc_ctype:
        os.environ["LC_CTYPE"] = lc_ctype
    else:
        os.environ.pop("LC_CTYPE", None)
    try:
        from tfx_plugin.cli.main import main
    except (ImportError, SyntaxError) as error:
        from launcher import failure

        failure.report(failure.cannot_import(error))
    main()


if __name__ == "__main__":
    _, verb, value, *arguments = sys.argv
    sys.path.insert(0, ROOT)
    # click takes the program's name, and so its completion variable, from argv[0].
    sys.argv = [os.path.join(ROOT, "bin", "tfx"), *arguments]
    {"build": build, "run": run}[verb](value)
