"""Watching and controlling a running team."""
