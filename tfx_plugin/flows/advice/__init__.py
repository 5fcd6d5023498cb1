"""Flows that only read and advise."""
