"""Claude Code runs this to draw the status line."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from tfx_plugin.hooks import hud, protocol

    protocol.serve(hud.answer)
