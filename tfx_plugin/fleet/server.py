"""Running a single-node Temporal server on loopback, and joining other hosts to it over SSH.

The server keeps its database on disk, and holds a lock for as long as it runs.
"""

import os
import random
import shlex
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from tfx_plugin.config.hosts import Host
from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import temporal
from tfx_plugin.runs import orphans
from tfx_plugin.state import files, locks, paths, programs, system
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.programs import wait_until
from tfx_plugin.terminals.ssh import ssh_argv, through_profile

_START_SECONDS = 120
# Temporal picks its other ports some time before it binds them, and crashes if one has been taken meanwhile.
_START_ATTEMPTS = 3
# By default a worker that has died stays listed for five minutes.
_DROP_DEAD_WORKERS_SOON = ('matching.longPollExpirationInterval="10s"', 'matching.PollerHistoryTTL="25s"')

# Below the ports that systems hand to outgoing connections.
_TUNNEL_PORTS = range(20000, 32000)
_SSH_FAILED, _NOT_FOUND = 255, 127


def is_up() -> bool:
    return locks.is_held(paths.fleet_server_lock())


def up(fleet: FleetSettings) -> None:
    """Start the server unless it is already running, and wait until it answers."""
    if not fleet.is_local:
        fix = "use that server as it is, or remove address under [fleet] in your config.toml"
        raise Misuse(
            f"your fleet's server is at {fleet.address}, and `tfx fleet up` can only start a local one", fix=fix
        )
    with FileLock(_path("control.lock")):
        if not is_up():
            _start(fleet)
        if wait_until(lambda: not is_up() or _answers(fleet), _START_SECONDS, interval=0.1) and is_up():
            return
    fix = f"its log is {_path('server.log')}; if you have changed the address, run `tfx fleet down` first"
    raise TfxError(f"the Temporal server does not answer at {fleet.address}", fix=fix)


def down() -> bool:
    """Stop the server, and return whether it was running. Its database is kept, so jobs continue after `up`."""
    with FileLock(_path("control.lock")):
        if not is_up():
            return False
        if orphans.stop_lock_holder(files.read_json(str(_path("server.json")))["pid"], paths.fleet_server_lock()):
            return True
    raise TfxError("the Temporal server cannot be stopped from here", fix="stop it from where it was started")


def _answers(fleet: FleetSettings) -> bool:
    try:
        temporal.query_workers(fleet)
    except temporal.Unreachable:
        return False
    return True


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
    argv += [f"--dynamic-config-value={setting}" for setting in _DROP_DEAD_WORKERS_SOON]
    for _ in range(_START_ATTEMPTS):
        if _try_to_start(argv):
            return


def _try_to_start(argv: Sequence[str]) -> bool:
    """Returns whether the server lived to print its banner. It answers before that, while it can still crash."""
    banner = _path("server.out")
    with (
        locks.hold(paths.fleet_server_lock()) as lock,
        banner.open("wb") as out,
        _path("server.log").open("wb") as log,
    ):
        server = subprocess.Popen(
            argv,
            cwd=_path(""),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=log,
            **system.sharing(lock),
            **system.apart(),
        )
    files.write_record(str(_path("server.json")), 1, {"pid": server.pid})
    wait_until(lambda: server.poll() is not None or banner.stat().st_size, _START_SECONDS)
    return server.poll() is None


def _path(name: str) -> Path:
    return Path(paths.private_state_dir("fleet"), name)


def join(host: Host, fleet: FleetSettings, program: str, flags: Sequence[str]) -> None:
    """Run a worker on `host` for as long as the SSH connection lasts.

    A local server is reached through a reverse tunnel. Any other needs none: the host connects to it with its own TLS
    settings and key.
    """
    address = f"127.0.0.1:{random.choice(_TUNNEL_PORTS)}" if fleet.is_local else fleet.address
    tunnel = ["-o", "ExitOnForwardFailure=yes", "-R", f"{address}:{fleet.address}"] if fleet.is_local else []
    worker = [program, "fleet", "worker", "--tied", f"--address={address}", f"--namespace={fleet.namespace}", *flags]
    argv = ssh_argv(host, "-T", *tunnel, command=through_profile(host, f"exec {shlex.join(worker)}"))
    # The pipe closes when this process ends in any way, and the worker stops at the end of its input.
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=sys.stderr) as ssh:
        try:
            code = ssh.wait()
        except KeyboardInterrupt:
            return
    if code == _SSH_FAILED:
        raise TfxError(
            f"the connection to {host.name} failed", fix="fix the error that ssh printed above, then join again"
        )
    if code == _NOT_FOUND:
        raise TfxError(f"{host.name} has no {program}", fix="install triflux there, or name its path with --tfx")
    if code:
        raise TfxError(
            f"the worker on {host.name} exited with {code}", fix="fix the error above on that host, then join again"
        )
