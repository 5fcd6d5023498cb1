"""Matching, checking and counting what several reviewers said. Nothing here uses a model, a process or the store."""
