"""CLI sessions that stay open, here or on another host: starting them, messaging them and merging their work."""
