"""A change with a bug in it, and what reviewers say about it."""

import json

LANES = ("codex", "claude", "gemini")
SHOP = '''"""Prices."""


def total(prices):
    return sum(prices)


def average(prices):
    return total(prices) / len(prices)


def receipt(db, user):
    return db.execute(f"SELECT * FROM orders WHERE user = '{user}'")
'''
DIVISION = "return total(prices) / len(prices)"
QUERY = "db.execute(f\"SELECT * FROM orders WHERE user = '{user}'\")"
WORDINGS = {
    "codex": ("average() divides by zero for an empty list", "len(prices) is 0 with no prices: ZeroDivisionError."),
    "claude": ("ZeroDivisionError when the cart is empty", "average has no guard for empty prices, so it crashes."),
    "gemini": ("Missing check for empty input in average", "Dividing by len(prices) fails if the list is empty."),
}


def finding(title, body="", *, severity="high", file="shop.py", line=9, quote=DIVISION):
    return {"title": title, "body": body, "severity": severity, "file": file, "line": line, "quote": quote}


def division(lane, **fields):
    return finding(*WORDINGS[lane], **fields)


def injection(**fields):
    fields = {"severity": "critical", "line": 13, "quote": QUERY} | fields
    return finding("SQL injection through the user name", "It is pasted into the query; bind it.", **fields)


def review(*findings, summary="Looked."):
    return json.dumps({"summary": summary, "findings": findings})
