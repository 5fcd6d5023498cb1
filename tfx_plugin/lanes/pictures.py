"""Reading the pictures of a job. A CLI that is given a file that it cannot read goes on without it."""

import base64
import re
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.state.errors import Misuse

MAX_BYTES = 20_000_000
_STARTS = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


@dataclass(frozen=True)
class Picture:
    format: str
    content: bytes

    @property
    def media_type(self) -> str:
        return f"image/{self.format}"

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.content).decode()


def load(path: Path) -> Picture:
    try:
        if not path.is_file():
            raise Misuse(f"the picture {path} is not a file", fix="correct the path")
        if path.stat().st_size > MAX_BYTES:
            raise Misuse(f"the picture {path} is over {MAX_BYTES // 1_000_000} MB", fix="scale it down")
        content = path.read_bytes()
    except OSError as error:
        raise Misuse(f"cannot read the picture {path}: {error.strerror}", fix="correct its permissions") from None
    for name, start in _STARTS.items():
        if re.match(start, content):
            return Picture(name, content)
    raise Misuse(f"{path} is not a PNG, JPEG, GIF or WebP picture", fix="convert it to PNG")
