"""The closed vocabularies of the public JSON. Hooks do not import this: `typing` is slow to load."""

from typing import Literal

Access = Literal["read", "write", "network", "full"]
CheckAccess = Literal["write", "network", "full"]
Billing = Literal["subscription", "api", "provider", "unknown"]
Outcome = Literal[
    "ok", "empty", "malformed", "quota", "billing", "auth", "unavailable",
    "overloaded", "timeout", "stalled", "cancelled", "crashed",
]  # fmt: skip
Status = Literal[
    "running", "parked", "done", "partial", "needs_input", "failed", "stuck", "conflict", "cancelled", "lost"
]
LIVE: tuple[Status, ...] = ("running", "parked")
PROOF_LEVELS = {
    "fixed": "the check failed before, and now passes with your tests as they were",
    "tested": "a test that the worker added fails on the old code, and nothing broke",
    "passing": "the check passes, so nothing broke, but it does not show that the task is done",
    "reviewed": "the check passes with edits to your tests, which were approved",
}
