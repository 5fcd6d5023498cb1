"""A made-up ChatGPT subscription, which the real Codex accepts because only the service checks a token."""

import base64
import json
import time
import tomllib
from datetime import UTC, datetime

from rig.replies import Refuse


def _token(claims):
    parts = (json.dumps({"alg": "none"}), json.dumps(claims), "unsigned")
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def sign_in(home):
    """Make Codex send a login's token to the scripted model, in place of a provider's key, and return it."""
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up", "chatgpt_user_id": "made-up"}
    token = _token(
        {
            "email": "test@example.invalid",
            "exp": int(time.time()) + 86400,
            "https://api.openai.com/auth": account,
        }
    )
    login = {
        "auth_mode": "chatgpt",
        "tokens": {
            "id_token": token,
            "access_token": token,
            "refresh_token": "made-up",
            "account_id": "made-up",
        },
        "last_refresh": datetime.now(UTC).isoformat(),
    }
    home.write(".codex/auth.json", json.dumps(login))
    config = home.path / ".codex/config.toml"
    settings = config.read_text()
    server = tomllib.loads(settings)["model_providers"]["mock"]["base_url"].removesuffix("/v1")
    settings = settings.replace('env_key = "MOCK_KEY"', "requires_openai_auth = true")
    config.write_text(f'chatgpt_base_url = "{server}/backend-api"\n{settings}')
    return token


def usage_limit(resets_at):
    """The service's answer once the plan's allowance is spent, until `resets_at` in epoch seconds."""
    return Refuse(429, {"error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(resets_at)}})
