"""Watching and controlling a team that is at work."""
