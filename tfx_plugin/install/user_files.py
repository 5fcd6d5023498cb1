"""Writing files that belong to the user."""

import codecs
import os
import shutil
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse


def rewrite(path: Path, text: str) -> None:
    """Replace a file's text, keeping its byte order mark if it has one."""
    marked = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
    replace_bytes(path, text.encode("utf-8-sig" if marked else "utf-8"))


def replace_bytes(path: Path, content: bytes) -> None:
    """Replace a file atomically, unless it is hard-linked. Symbolic links and the file's mode are kept."""
    require_writable(path)
    real = path.resolve()
    if real.exists() and real.stat().st_nlink > 1:  # A rename would break the hard links.
        with real.open("r+b") as file:
            file.write(content)
            file.truncate()
        return
    real.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=real.parent, prefix=f".{real.name}.", delete=False) as sibling:
        try:
            sibling.write(content)
            sibling.flush()
            os.fsync(sibling.fileno())
            if real.exists():
                shutil.copymode(real, sibling.name)
            os.replace(sibling.name, real)
        finally:
            Path(sibling.name).unlink(missing_ok=True)


def require_writable(path: Path) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise Misuse(f"{path} is read-only", fix="make it writable, and run this again")


def back_up(path: Path, *, follow_links: bool = True) -> Path:
    folder = tempfile.mkdtemp(dir=paths.private_state_dir("backups"), prefix=time.strftime("%Y%m%d-%H%M%S-"))
    return Path(shutil.copy2(path, Path(folder, path.name), follow_symlinks=follow_links))


def shown(path: Path | str) -> str:
    """A path for display, with `~` for the home folder."""
    path = Path(path)
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


def lock(name: str) -> AbstractContextManager[object]:
    """A lock in the state folder, so that two tfx commands do not edit the same files at once."""
    from filelock import FileLock

    return FileLock(Path(paths.private_state_dir(), f"{name}.lock"))
