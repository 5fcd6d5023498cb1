"""One module per CLI. Only that module knows the CLI's flags and events."""

import importlib
from typing import cast

from tfx_plugin.lanes.protocol import Lane


def lane_for(cli: str) -> Lane:
    return cast(Lane, importlib.import_module(f"{__name__}.{cli}"))
