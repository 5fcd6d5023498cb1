"""Runs and their jobs: the records, the supervisor, and the one place that starts and stops workers."""
