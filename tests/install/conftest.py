import shutil

import pytest

from rig.home import PROJECT


@pytest.fixture
def clone(home):
    """A copy of the project, with the stray files of one that is worked in."""
    root = home.root / "a clone"
    ignored = shutil.ignore_patterns(".git", ".*_cache", ".hypothesis", ".venv", "__pycache__", "tests", "docs")
    shutil.copytree(PROJECT, root, ignore=ignored, symlinks=True)
    home.write(root / ".env", "SECRET=1\n")
    home.write(root / ".gitignore", "__pycache__/\n.env\n")
    return root
