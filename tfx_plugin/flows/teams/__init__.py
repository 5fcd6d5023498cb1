"""Workers side by side in worktrees: splitting, landing and watching."""
