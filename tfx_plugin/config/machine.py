"""The TFX_* switches, from the environment or else from machine-profile.env, which is never sourced."""

import io
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.text import read_text
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse

CLIS = {"codex": "CODEX_BIN", "claude": "CLAUDE_BIN", "gemini": "GEMINI_BIN", "antigravity": "AGY_BIN"}
"""Each has a module in `lanes`, and a variable that names its program."""

_DISABLE = {f"TFX_DISABLE_{cli.upper()}": cli for cli in CLIS}
_LIMITS = {"TFX_STALL_THRESHOLD": "stall_seconds", "TFX_HARD_CEILING_SEC": "ceiling_seconds"}
_CODEX_PROFILE = "TFX_CODEX_PROFILE"
_MULTIPLEXER = "TFX_MULTIPLEXER_POLICY"
_USED = {*_DISABLE, *_LIMITS, _CODEX_PROFILE, _MULTIPLEXER}
# The Node triflux writes these too.
_IGNORED = {
    "TFX_MACHINE_PROFILE_VERSION", "TFX_MACHINE_OS",
    "TFX_TIMEOUT_POLICY", "TFX_STALL_KILL", "TFX_ANTIGRAVITY_FALLBACK",
}  # fmt: skip
_ON, _OFF = {"1", "true", "yes", "on"}, {"0", "false", "no", "off", ""}


@dataclass(frozen=True)
class Switches:
    disabled: Mapping[str, str]
    """For each CLI that is switched off, the setting that does it and where that stands."""
    limits: Mapping[str, float]
    codex_profile: str | None
    warnings: tuple[str, ...]


def profile_path() -> Path:
    return Path(os.environ.get("TFX_MACHINE_PROFILE_PATH") or Path(paths.config_dir(), "machine-profile.env"))


def load() -> Switches:
    found, warnings = _values_and_places()
    disabled, limits = {}, {}
    for key, (value, place) in found.items():
        if key in _DISABLE and value.lower() not in _OFF:
            # Guessing here could send code to a vendor that the user meant to rule out.
            if value.lower() not in _ON:
                raise Misuse(f"{key} is '{value}' in {place}", fix="set it to 1 (disabled) or 0")
            disabled[_DISABLE[key]] = f"{key} in {place}"
        elif key in _LIMITS and value.isdecimal():
            limits[_LIMITS[key]] = float(value)
        elif key in _LIMITS and value:
            warnings.append(f"ignored {key}='{value}' in {place}: it takes whole seconds")
    codex_profile, _ = found.get(_CODEX_PROFILE, ("", ""))
    return Switches(disabled, limits, codex_profile or None, tuple(warnings))


def multiplexer() -> str:
    found, _ = _values_and_places()
    value, place = found.get(_MULTIPLEXER, ("", ""))
    if value.lower() not in ("tmux", "psmux", ""):
        raise Misuse(f"{_MULTIPLEXER} is '{value}' in {place}", fix="set it to tmux or psmux")
    return value.lower() or ("psmux" if sys.platform == "win32" else "tmux")


def _values_and_places() -> tuple[dict[str, tuple[str, str]], list[str]]:
    path = profile_path()
    in_file, warnings = _read(path)
    found = {key: (value, str(path)) for key, value in in_file.items()}
    found |= {key: (os.environ[key].strip(), "the environment") for key in _USED & os.environ.keys()}
    return found, warnings


def _read(path: Path) -> tuple[dict[str, str], list[str]]:
    text = read_text(path)
    if not text:
        return {}, []
    from dotenv.parser import parse_stream

    values, warnings = {}, []
    for binding in parse_stream(io.StringIO(text)):
        key, line = (binding.key or "").upper(), binding.original.string.strip()
        if key in _USED and binding.value is not None:
            values[key] = binding.value.strip()
        elif (key or binding.error) and key not in _IGNORED:
            if "DISABLE" in line.upper():
                fix = f"write it as KEY=1 or KEY=0, with one of: {', '.join(_DISABLE)}"
                raise Misuse(f"{path} has a line that cannot be read: {line[:80]}", fix=fix)
            warnings.append(f"ignored {key or 'an unreadable line'} in {path}")
    return values, warnings
