"""Putting back the protected paths that no mount can hold: links, and what must stay missing."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator, Sequence

from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of


@contextlib.contextmanager
def afterwards(places: Sequence[str]) -> Iterator[None]:
    """Each place is a link or is missing, and has no link among its folders."""
    targets = {path: _target(path) for path in places}
    try:
        yield
    finally:
        if changed := [path for path, target in targets.items() if _put_back(path, target)]:
            message = f"{some_of(changed)} changed while the check ran, and other programs would run what is there"
            raise TfxError(message, fix="it is as it was again; look at anything beside it named *.from-check-*")


def _target(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


def _put_back(path: str, target: str | None) -> bool:
    """Whether it had changed. Nothing is deleted, since it may have been the user who changed it."""
    if _target(path) == target and (target or not os.path.lexists(path)):
        return False
    # Nothing may be written through a link that has taken the place of a folder.
    while os.path.realpath(folder := os.path.dirname(path)) != folder:
        path, target = folder, None
    os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK):
        os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)
    if os.path.lexists(path):
        os.rename(path, f"{path}.from-check-{uuid.uuid4().hex[:8]}")
    if target:
        os.symlink(target, path)
    return True
