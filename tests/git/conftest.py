import os
import stat
from pathlib import Path

import pytest

from tfx_plugin.snapshots import Snapshots


class Project:
    """A working tree, used as a run uses it: `start`, edits, `finish`, `undo`."""

    def __init__(self, root):
        self.root = root
        self.snapshots = Snapshots(root)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def start(self):
        self.before = self.snapshots.take("run/before")
        return self.picture()

    def finish(self):
        self.after = self.snapshots.take("run/after", since=self.before.id)
        return self.snapshots.changed(self.before.id, self.after.id)

    def undo(self):
        self.now = self.snapshots.take("undo/before", since=self.after.id)
        return self.snapshots.undo(self.before.id, self.after.id, self.now.id).paths

    def picture(self):
        """Every path with its mode and bytes, those of .git too."""
        found = {}
        for folder, subfolders, names in os.walk(self.root):
            for path in (Path(folder, name) for name in subfolders + names):
                mode = path.lstat().st_mode
                read = {stat.S_IFLNK: os.readlink, stat.S_IFREG: Path.read_bytes}.get(stat.S_IFMT(mode))
                found[str(path.relative_to(self.root))] = (mode, read and read(path))
        return found


@pytest.fixture(scope="session")
def project_at():
    return Project


@pytest.fixture
def project(home):
    return Project(home.repo)
