"""What hooks and `tfx` share. Standard library only, Python 3.9+, and every import costs a hook time."""
