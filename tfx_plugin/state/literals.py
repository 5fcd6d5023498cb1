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
