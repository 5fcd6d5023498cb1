"""The hub's files, in a folder that only its owner can read."""

import os
import re
import secrets
from pathlib import Path

from tfx_plugin.runs.process import HUB_TOKEN
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

_TOKEN = re.compile(r"[!-~]{16,1024}")


def path(name: str) -> Path:
    return Path(paths.private_state_dir("hub"), name)


def token() -> str:
    """The user's own, or the one in the token file, which the first call makes."""
    if given := os.environ.get(HUB_TOKEN):
        return _checked(given, HUB_TOKEN, remedy="unset it")
    file = path("token")
    file.touch(mode=0o600)
    file.chmod(0o600)
    if not file.stat().st_size:
        file.write_text(secrets.token_urlsafe(32) + "\n", encoding="utf-8")
    return _checked(file.read_text(encoding="utf-8-sig", errors="replace"), str(file), remedy="delete it")


def _checked(text: str, source: str, *, remedy: str) -> str:
    if not _TOKEN.fullmatch(text.strip()):
        message = f"{source} must be 16 to 1,024 ASCII characters, with no space"
        raise Misuse(message, fix=f"{remedy} to have a token made for you")
    return text.strip()
