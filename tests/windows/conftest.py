import pytest

from tfx_plugin.state import system


@pytest.fixture
def windows(monkeypatch):
    """This process decides as it would on Windows, while its system calls stay those of this machine."""
    monkeypatch.setattr(system, "IS_WINDOWS", True)
