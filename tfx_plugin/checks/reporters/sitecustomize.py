"""Every Python that a check starts loads this, so even Python 2 must be able to parse it."""

import os
import sys

_here, _this = os.path.dirname(os.path.abspath(__file__)), sys.modules[__name__]
try:
    if sys.hexversion >= 0x03080000:
        __import__("triflux_reporter").install()
except Exception:
    pass

# This file hides any other sitecustomize, such as Debian's, Homebrew's or the project's.
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _here]
del sys.modules[__name__]
try:
    __import__("sitecustomize")
except ImportError as _error:
    if "sitecustomize" not in str(_error):
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
