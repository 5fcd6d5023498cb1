"""Claude Code's hooks and the HUD.

Each call is a new process, so this package imports as little as it can, uses only the standard library, and runs on
Python 3.9.
"""
