"""The calls that differ between operating systems. Its two halves offer the same names."""

import sys

IS_WINDOWS = sys.platform == "win32"

if sys.platform == "win32":
    from tfx_plugin.state.system_windows import *  # noqa: F403
else:
    from tfx_plugin.state.system_posix import *  # noqa: F403
