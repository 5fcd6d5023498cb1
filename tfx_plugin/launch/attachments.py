"""What --file gives a worker: a text goes into its prompt, and an image beside it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from tfx_plugin.config.files import MAX_BYTES, decode_text
from tfx_plugin.runs.context import Draft
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import one_line

MAX_FILES = 20
MAX_IMAGE_BYTES = 5_000_000
_IMAGE_STARTS = {
    ".png": rb"\x89PNG\r\n",
    ".jpg": rb"\xff\xd8\xff",
    ".jpeg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".webp": rb"(?s)RIFF....WEBP",
}
_KINDS = "give UTF-8 text, or a PNG, JPEG, GIF or WebP image whose name ends accordingly"


def attach(draft: Draft, names: Sequence[str], cwd: Path) -> None:
    if len(names) > MAX_FILES:
        raise Misuse(f"--file names over {MAX_FILES} files", fix="name their folder in the task instead")
    texts, images = [draft.request.context], []
    for name in dict.fromkeys(names):
        path = cwd / os.path.expanduser(name)
        if start := _IMAGE_STARTS.get(path.suffix.lower()):
            _require_image(name, _read(name, path, MAX_IMAGE_BYTES), start)
            images.append(str(path))
        else:
            texts.append(f"The user attached {one_line(name, 300)}:\n<file>\n{_text(name, path)}\n</file>")
    if images and draft.request.fleet:
        raise Misuse("--file cannot send an image to the fleet", fix="put it in the repository and name it in the task")
    draft.change(context="\n\n".join(filter(None, texts)), images=images)


def _read(name: str, path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise Misuse(f"--file: cannot read '{name}': {error.strerror}", fix="name a readable file") from None


def _require_image(name: str, data: bytes, start: bytes) -> None:
    if not re.match(start, data):
        raise Misuse(f"--file: {name} is not the kind of image that its name says", fix=_KINDS)
    if len(data) > MAX_IMAGE_BYTES:
        raise Misuse(f"--file: {name} is over {MAX_IMAGE_BYTES // 10**6} MB", fix="scale it down")


def _text(name: str, path: Path) -> str:
    data = _read(name, path, MAX_BYTES)
    if b"\0" in data or data.startswith(b"%PDF-"):
        raise Misuse(f"--file: {name} is neither text nor an image", fix=_KINDS)
    if not (text := decode_text(data, name)).strip():
        raise Misuse(f"--file: {name} is empty", fix="name another file")
    return text
