"""Paying off debt on a branch, within a budget."""
