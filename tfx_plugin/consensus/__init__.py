"""Matching, checking and counting what several reviewers said. Pure: no model, process or store."""
