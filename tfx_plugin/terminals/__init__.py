"""Terminal multiplexers, SSH, and CLI sessions that stay open."""
