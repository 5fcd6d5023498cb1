"""Contents kept under their digest. They never change once written, so reading needs no lock."""

import hashlib
import json
import os
from collections.abc import Set
from contextlib import suppress
from typing import Any

from tfx_plugin.state.errors import TfxError


class Damaged(TfxError):
    """The store no longer has what a digest names."""


class Store:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def put(self, content: bytes) -> str:
        """Keep `content` and return its digest. One writer at a time."""
        digest = hashlib.sha256(content).hexdigest()
        path = f"{self._folder}/{digest}"
        # The size gives away a file that a power cut left short.
        with suppress(FileNotFoundError):
            if os.path.getsize(path) == len(content):
                return digest
        with open(f"{self._folder}/incoming", "wb") as file:
            file.write(content)
        os.replace(file.name, path)
        return digest

    def get(self, digest: str) -> bytes:
        with suppress(FileNotFoundError), open(f"{self._folder}/{digest}", "rb") as file:
            content = file.read()
            if hashlib.sha256(content).hexdigest() == digest:
                return content
        raise Damaged(
            f"the snapshot is gone or damaged: {self._folder} has no intact {digest[:12]}",
            fix="use `git diff` and `git restore` for this run instead",
        )

    def put_json(self, value: object) -> str:
        return self.put(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())

    def get_json(self, digest: str) -> Any:
        return json.loads(self.get(digest))

    def keep_only(self, digests: Set[str]) -> None:
        for name in os.listdir(self._folder):
            if name not in digests:
                os.unlink(f"{self._folder}/{name}")
