"""Claude Code runs this in the background after each turn, and wakes the agent with what it prints."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from tfx_plugin.hooks import dispatch, guest

    guest.serve(dispatch.alarm)
