"""Claude Code runs this in the background after each turn, and wakes the agent with the end of a run."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from tfx_plugin.hooks import dispatch, protocol

    protocol.serve(dispatch.wake_for_runs)
