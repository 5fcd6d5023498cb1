import os

import pytest

from rig.home import PROJECT
from rig.loop import Session
from tfx_plugin import loop as loops


@pytest.fixture
def session(tfx, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_PLUGIN_ROOT", str(PROJECT))
    monkeypatch.setenv("CLAUDE_PID", str(os.getpid()))
    monkeypatch.setattr(loops, "SETTLING_NS", 50_000_000)
    return Session(home)
