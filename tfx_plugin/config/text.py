"""Reading the files and streams that people write."""

from pathlib import Path

from tfx_plugin.state.errors import Misuse

MAX_BYTES = 1_000_000


def decode(data: bytes, source: str) -> str:
    """Text from at most MAX_BYTES + 1 bytes, the last of which proves that there were too many."""
    if len(data) > MAX_BYTES:
        raise Misuse(f"{source} is over 1 MB", fix="shorten it; a worker can read long material from a file")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Misuse(f"{source} is not UTF-8 text (byte {error.start})", fix="save it as UTF-8") from None


def read_text(path: Path) -> str | None:
    """The file's text, or None where there is no such file."""
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_BYTES + 1), str(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}", fix="make it a readable file") from None
