import os
import signal
from unittest import mock

import pytest
from hypothesis import settings

from rig.fleet import TEMPORAL
from rig.home import PINNED_CLIS, Home, toolbox
from rig.models import Models
from rig.runners import CARGO, GO
from rig.tfx import CALCULATOR, Tfx

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# What only some tests need, by the start of their paths.
PEERS = {
    "tests/fleet/test_fleet.py": [TEMPORAL, "/usr/sbin/sshd"],
    "tests/fleet/test_server.py": [TEMPORAL],
    "tests/remote/": ["/usr/sbin/sshd"],
    "tests/dashboard/": ["/usr/bin/chromium"],
    "tests/checks/test_reports_go.py": [GO],
    "tests/proof/test_one_worker.py::test_go_": [GO],
    "tests/checks/test_reports_cargo.py": [CARGO],
    "tests/flows/test_branch.py": ["/usr/bin/gh"],
    "tests/flows/test_pull_requests.py": ["/usr/bin/gh", PINNED_CLIS.parents[2] / "actionlint/bin/actionlint"],
    "tests/flows/test_prove_and_fix.py": ["/usr/bin/gh"],
    "tests/flows/test_queue.py": ["/usr/bin/gh"],
    "tests/flows/test_tx.py": ["/usr/bin/gh"],
}


def pytest_configure():
    # A shell's background command ignores Ctrl-C, and nohup ignores a hang-up. Every process of a test would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # Unlike SIG_IGN, a handler is not inherited.


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test whose program is missing")
    parser.addoption("--fast", action="store_true", help="run only the tests that need no CLI")
    parser.addoption("--all", action="store_true", help="run the tests that are marked `extended` too")


def pytest_collection_modifyitems(config, items):
    left_out = set() if config.getoption("--all") else {item for item in items if item.get_closest_marker("extended")}
    if config.getoption("--fast"):
        left_out |= {item for item in items if "home" in item.fixturenames or item.get_closest_marker("slow")}
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_runtest_setup(item):
    needed = [program for start, programs in PEERS.items() if item.nodeid.startswith(start) for program in programs]
    if missing := [str(program) for program in needed if not os.path.exists(program)]:
        (pytest.fail if item.config.getoption("--no-skips") else pytest.skip)(f"missing: {', '.join(missing)}")


@pytest.fixture(scope="session")
def tools():
    with toolbox() as folder:
        yield folder


@pytest.fixture(autouse=True)
def _no_real_home(tools, tmp_path):
    """Code that a test calls in this process finds neither the developer's home nor their variables."""
    nothing = {"HOME": str(tmp_path / "home"), "PATH": str(tools), "LANG": "C.UTF-8"}
    with mock.patch.dict(os.environ, nothing, clear=True):
        yield


@pytest.fixture
def models():
    with Models() as server:
        yield server


@pytest.fixture
def home(tools, models):
    """A throwaway user, whose environment this process takes on for the test."""
    with Home(tools, models.url) as user:
        # Gemini would load itself twice, only to ask Node for a larger heap: a third of a job's CPU.
        user.env["GEMINI_CLI_NO_RELAUNCH"] = "1"
        with mock.patch.dict(os.environ, user.env, clear=True):
            yield user


@pytest.fixture
def tfx(home):
    """`tfx --json`, in a repository whose one test fails."""
    home.commit(CALCULATOR)
    return Tfx(home)
