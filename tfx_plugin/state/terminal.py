"""Text from users and models, made safe to show in a terminal."""

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}


def inert(text: str) -> str:
    """With control characters and undecodable bytes spelled out, so that no escape sequence acts."""
    return text.replace("\r\n", "\n").translate(_CONTROLS).encode(errors="backslashreplace").decode()


def one_line(text: str, limit: int) -> str:
    line = inert(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def span(seconds: float) -> str:
    """A length of time to the minute: 7m, 2h05m, 3d04h."""
    hours, minute = divmod(int(seconds) // 60, 60)
    days, hour = divmod(hours, 24)
    if seconds < 60:
        return "<1m"
    return f"{days}d{hour:02}h" if days else f"{hours}h{minute:02}m" if hours else f"{minute}m"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
