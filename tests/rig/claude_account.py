"""A made-up Claude subscription, which the real Claude Code accepts because only the service checks a token."""

import json
import time

from rig.replies import Refuse

TOKEN = "made-up-subscription-token"


def sign_in(home):
    """Store a login, and return its token. Claude Code still prefers a key in the environment."""
    login = {
        "accessToken": TOKEN,
        "refreshToken": "made-up",
        "expiresAt": int(time.time() + 86400) * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }
    home.write(".claude/.credentials.json", json.dumps({"claudeAiOauth": login})).chmod(0o600)
    return TOKEN


def usage_limit(resets_at, claim="five_hour"):
    """The service's answer once the plan's allowance is spent, until `resets_at` in epoch seconds."""
    return Refuse(
        429,
        {"type": "error", "error": {"type": "rate_limit_error", "message": "Rate limited"}},
        limit_headers(status="rejected", representative_claim=claim, reset=int(resets_at)),
    )


def limit_headers(**fields):
    return {f"anthropic-ratelimit-unified-{name.replace('_', '-')}": value for name, value in fields.items()}
