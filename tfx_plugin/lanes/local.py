"""Telling a model on this machine from a vendor's."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from tfx_plugin.lanes import codex_config
from tfx_plugin.state.errors import Misuse

_BUILT_IN_PROVIDERS = ("ollama", "lmstudio")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_KEY_SETTINGS = {"env_key", "experimental_bearer_token", "auth", "http_headers", "env_http_headers"}
# A proxy to a paid service listens on loopback too, and Ollama passes its cloud models on.
_HOSTED_MODEL = re.compile(r"gpt-\d|codex|claude|opus|sonnet|haiku|gemini|(^|/)o\d|cloud$", re.IGNORECASE)


def is_local_profile(env: Mapping[str, str], profile: str, model: str | None) -> bool:
    """Whether this Codex profile names a server on this machine that takes no key, and no hosted model."""
    try:
        own = codex_config.read(codex_config.profile_path(env, profile))
        name, model = own.get("model_provider"), own.get("model", model)
        if not (name and model) or _HOSTED_MODEL.search(str(model)):
            return False
        provider = _provider(env, own, str(name))
        is_here = urlsplit(str(provider.get("base_url"))).hostname in _LOOPBACK
    except (Misuse, ValueError):
        return False
    takes_key = provider.get("requires_openai_auth") or provider.keys() & _KEY_SETTINGS
    return name in _BUILT_IN_PROVIDERS or (is_here and not takes_key)


def _provider(env: Mapping[str, str], own: Mapping[str, Any], name: str) -> dict[str, Any]:
    provider: dict[str, Any] = {}
    for settings in (codex_config.read(codex_config.config_path(env)), own):
        providers = settings.get("model_providers")
        if isinstance(providers, dict) and isinstance(providers.get(name), dict):
            provider |= providers[name]
    return provider
