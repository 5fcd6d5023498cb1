"""Reviewing a change, and remembering its findings."""
