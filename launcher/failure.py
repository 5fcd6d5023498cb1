"""Errors from before tfx can start, in the forms that tfx itself prints."""

import contextlib
import itertools
import json
import os
import sys
from collections.abc import Iterator
from typing import NoReturn

from tfx_plugin.state import claude_sandbox
from tfx_plugin.state.errors import TfxError


def report(error: TfxError) -> NoReturn:
    error = claude_sandbox.explained(error)
    if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv):
        print(json.dumps({"version": 1, "error": {"message": error.message, "fix": error.fix}}))
    else:
        print(f"error: {error.message}\n  fix: {error.fix}", file=sys.stderr)
    sys.exit(error.exit_code)


@contextlib.contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except TfxError as error:
        report(error)
    except KeyboardInterrupt:
        sys.exit(130)


def cannot_import(error: Exception) -> TfxError:
    if os.environ.get("TFX_PYTHON"):
        fix = "unset TFX_PYTHON, or point it at Python 3.11 or newer with the requirements installed"
    else:
        fix = f"delete {sys.prefix}, which the next run builds again"
    return TfxError(f"{sys.executable} cannot run triflux: {error}", fix=fix)
