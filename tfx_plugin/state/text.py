"""Text from users and models, made safe to show in a terminal."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """With control characters and undecodable bytes spelled out, so that no escape sequence acts."""
    return text.replace("\r\n", "\n").translate(_CONTROLS).encode(errors="backslashreplace").decode()


def one_line(text: str, limit: int) -> str:
    line = printable(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def time_span(seconds: float) -> str:
    """A length of time to the minute: 7m, 2h05m, 3d04h."""
    hours, minute = divmod(int(seconds) // 60, 60)
    days, hour = divmod(hours, 24)
    if seconds < 60:
        return "<1m"
    return f"{days}d{hour:02}h" if days else f"{hours}h{minute:02}m" if hours else f"{minute}m"


def clock(seconds: float) -> str:
    """A length of time to the second, 0:42, or to the minute from an hour on."""
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}" if 0 <= seconds < 3600 else time_span(seconds)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def some_of(files: Sequence[str], limit: int = 8) -> str:
    return ", ".join(files[:limit]) + (f" and {len(files) - limit} more" if len(files) > limit else "")
