"""Made-up Claude and Codex subscriptions, partly used."""

import time

from rig import claude_account, codex_account

_HOUR, _DAY = 3600, 86400


def subscribe(home, models):
    """Of five hours and of the week, Claude has used 31% and 55%, and Codex 12% and 83%."""
    claude_account.sign_in(home)
    codex_account.sign_in(home)
    del home.env["ANTHROPIC_API_KEY"]
    now = int(time.time())
    claude = {
        "status": "allowed",
        "5h-utilization": 0.31,
        "5h-reset": now + 2 * _HOUR + 350,
        "7d-utilization": 0.55,
        "7d-reset": now + 3 * _DAY + 5 * _HOUR,
    }
    codex = {
        "primary-used-percent": 12,
        "primary-window-minutes": 5 * 60,
        "primary-reset-at": now + 4 * _HOUR + 1100,
        "secondary-used-percent": 83,
        "secondary-window-minutes": 7 * 24 * 60,
        "secondary-reset-at": now + _DAY + 10 * _HOUR,
    }
    models.claude.headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in claude.items()}
    models.codex.headers = {f"x-codex-{name}": value for name, value in codex.items()}
