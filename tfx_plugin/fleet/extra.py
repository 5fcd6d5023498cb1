"""Checking that the optional package temporalio is installed, and telling the user how to get it."""

import importlib.util
import sys
from pathlib import Path

from tfx_plugin.state import paths
from tfx_plugin.state.errors import TfxError


def require() -> None:
    if importlib.util.find_spec("temporalio") is None:
        by_pip = f"install triflux from its clone with the extra, as '.[fleet]', into {sys.prefix}"
        fix = "run `tfx fleet install`" if _is_launchers_own() else by_pip
        raise TfxError("the fleet needs the Python package temporalio, which is not installed", fix=fix)


def keep() -> None:
    """For `tfx fleet install`, bin/tfx has built an environment with the extra. Make it use that one from now on."""
    require()
    if _is_launchers_own():
        Path(paths.data_dir(), "with-fleet").touch()


def _is_launchers_own() -> bool:
    return Path(sys.prefix).resolve().is_relative_to(Path(paths.data_dir()).resolve())
