"""A single-node Temporal server on loopback, with its database on disk. A held lock is its proof of life."""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import link
from tfx_plugin.runs import orphans
from tfx_plugin.state import files, locks, paths, programs, system
from tfx_plugin.state.errors import Misuse, TfxError

_START_SECONDS = 120
# By default a worker that has died stays listed for five minutes.
_PROMPT_LIST = ('matching.longPollExpirationInterval="10s"', 'matching.PollerHistoryTTL="25s"')


def is_up() -> bool:
    return locks.is_held(paths.fleet_server_lock())


def up(fleet: FleetSettings) -> None:
    """One that runs already is left as it is."""
    if not fleet.is_local:
        fix = "use that server as it is, or remove address under [fleet] in your config.toml"
        raise Misuse(f"your fleet's server is at {fleet.address}, and `tfx fleet up` listens only here", fix=fix)
    with locks.hold(str(_path("control.lock"))):
        if not is_up():
            _start(fleet)
        deadline = time.monotonic() + _START_SECONDS
        while is_up() and time.monotonic() < deadline:
            with contextlib.suppress(link.Unreachable):
                link.survey(fleet)
                return
            time.sleep(0.1)
    fix = f"its log is {_path('server.log')}; if you have changed the address, run `tfx fleet down` first"
    raise TfxError(f"the Temporal server does not answer at {fleet.address}", fix=fix)


def down() -> bool:
    """Whether it was running. Its database stays, so errands go on after the next `up`."""
    with locks.hold(str(_path("control.lock"))):
        if not is_up():
            return False
        if orphans.stop_lock_holder(files.read_json(str(_path("server.json")))["pid"], paths.fleet_server_lock()):
            return True
    raise TfxError("the Temporal server cannot be stopped from here", fix="stop it from where it was started")


def _start(fleet: FleetSettings) -> None:
    if not (binary := programs.find("temporal")):
        fix = "install Temporal's CLI: `conda install -c conda-forge temporalio-cli`, or `brew install temporal`"
        raise TfxError("temporal is not on PATH", fix=fix)
    try:
        socket.create_server(("127.0.0.1", fleet.port)).close()
    except OSError as error:
        fix = 'stop what listens there, or set address = "127.0.0.1:PORT" under [fleet] in your config.toml'
        raise TfxError(f"port {fleet.port} cannot be used: {os.strerror(error.errno or 0)}", fix=fix) from None
    argv = [binary, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(fleet.port)]
    argv += ["--db-filename", str(_path("temporal.db")), "--namespace", fleet.namespace]
    argv += [f"--dynamic-config-value={setting}" for setting in _PROMPT_LIST]
    with locks.hold(paths.fleet_server_lock()) as lock, _path("server.log").open("wb") as log:
        server = subprocess.Popen(
            argv,
            cwd=_path(""),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **system.sharing(lock),
            **system.apart(),
        )
    files.write_record(str(_path("server.json")), 1, {"pid": server.pid})


def _path(name: str) -> Path:
    return Path(paths.private_state_dir("fleet"), name)
