"""Open sessions of the real CLIs, whose scripted models answer the latest message."""

import re

from rig.home import PROJECT

TFX_LIVE = PROJECT / "bin" / "tfx-live"


def trust_in_codex(home):
    config = home.path / ".codex/config.toml"
    home.write(config, f'{config.read_text()}[projects."{home.repo}"]\ntrust_level = "trusted"\n')


def latest(request):
    """The last message that triflux sent. Codex's request for a title quotes one too."""
    return next((text for text in reversed(request.user_texts) if "[tfx-live req=" in text), "")


def echo_as(name):
    """A reply that names the last `word-N` of the latest message."""
    return lambda request: f"{name} heard {re.findall(r'word-[0-9]+', 'word-0 ' + latest(request))[-1]}"


def acting(action, then="done"):
    """Calls a tool once for each message, then says `then`."""
    seen = set()

    def reply(request):
        if latest(request) in seen or _asks_for_title(request):
            return then
        seen.add(latest(request))
        return action

    return reply


def _asks_for_title(request):
    return "format" in request.body.get("text", {})
