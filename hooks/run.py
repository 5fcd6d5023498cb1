"""Claude Code runs this for each of triflux's hooks."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from tfx_plugin.hooks import dispatch, protocol

    protocol.serve(dispatch.answer)
