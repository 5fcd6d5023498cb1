"""What users stored with the release must open, whole, in this code.

`old` is the released `tfx` and `tfx` is this one. Neither is imported, so these tests outlast any renaming. If one
fails, read the stored format or migrate it; do not change what the release is made to store.
"""

import tempfile
from pathlib import Path

import pytest

from rig import released
from rig.home import SCRATCH


@pytest.fixture(scope="session")
def release(tools):
    with tempfile.TemporaryDirectory(prefix="tfx-released-", dir=SCRATCH) as folder:
        released.extract(Path(folder), tools)
        yield Path(folder).resolve()


@pytest.fixture
def old(tfx, home, release):
    return released.Released(home, release)
