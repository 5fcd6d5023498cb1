"""What bin/ asks of Python: a verb, its value, and then the user's arguments.

The verbs are `build[-fleet] FOLDER`, `add-hub FOLDER`, `run LC_CTYPE` and `windows MSYS2_ARG_CONV_EXCL`.
"""

import atexit
import gc
import os
import sys

ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def build(folder: str, lock: str = "runtime.txt") -> None:
    from pathlib import Path

    from launcher import environment, failure

    with failure.reported():
        environment.ensure(Path(folder), Path(ROOT, "requirements", lock))


def build_fleet(folder: str) -> None:
    build(folder, "fleet.txt")


def add_hub(folder: str) -> None:
    from pathlib import Path

    from launcher import environment, failure

    with failure.reported():
        environment.add_hub(Path(folder))


def run(lc_ctype: str) -> None:
    # In the C locale Python exports LC_CTYPE as it starts, and checks and workers would inherit that.
    _restore("LC_CTYPE", lc_ctype)
    # Imports make many objects and no garbage, and at Python's own threshold they set off dozens of collections.
    gc.set_threshold(50_000)
    exit_codes: list[object] = []
    atexit.register(_skip_teardown, exit_codes)  # The first to be registered runs last.
    try:
        from launcher import dataclass_cache

        dataclass_cache.install(f"{dataclass_cache.__spec__.cached}.methods")
        from tfx_plugin.cli.main import main
    except (ImportError, SyntaxError) as error:
        from launcher import failure

        failure.report(failure.cannot_import(error))
    try:
        main()
    except SystemExit as ending:
        exit_codes.append(ending.code or 0)
        raise


def _skip_teardown(exit_codes: "list[object]") -> None:
    """Threads and exit handlers have finished, and all that Python has left to do is to free its modules."""
    if exit_codes and isinstance(exit_codes[0], int):
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        except (OSError, ValueError):
            return  # Python tries again, and reports it.
        os._exit(exit_codes[0])


def windows(unconverted: str) -> None:
    from pathlib import Path

    from launcher import failure
    from tfx_plugin.state.errors import TfxError

    _restore("MSYS2_ARG_CONV_EXCL", unconverted)
    with failure.reported():
        if sys.version_info < (3, 11):  # noqa: UP036
            raise TfxError("triflux needs Python 3.11 or newer", fix="winget install Python.Python.3.13")
        from launcher.windows import run

        sys.exit(run(Path(ROOT), sys.argv[1:]))


def _restore(variable: str, callers_value: str) -> None:
    if callers_value:
        os.environ[variable] = callers_value
    else:
        os.environ.pop(variable, None)


if __name__ == "__main__":
    _, verb, value, *arguments = sys.argv
    sys.path.insert(0, ROOT)
    # click takes the program's name, and so its completion variable, from argv[0].
    sys.argv = [os.path.join(ROOT, "bin", "tfx"), *arguments]
    {"build": build, "build-fleet": build_fleet, "add-hub": add_hub, "run": run, "windows": windows}[verb](value)
