"""Transactions: a change that reaches the base branch only once it is verified."""
