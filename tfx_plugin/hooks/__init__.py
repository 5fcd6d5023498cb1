"""What hooks do. Standard library only, Python 3.9+, and every import costs each call time."""
