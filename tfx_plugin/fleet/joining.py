"""A worker on another host for as long as an SSH connection lasts, which also carries Temporal to it."""

import random
import shlex
import subprocess
import sys
from collections.abc import Sequence

from tfx_plugin.config.hosts import Host
from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.state.errors import TfxError
from tfx_plugin.terminals.ssh import ssh_argv, through_profile

# Below the ports that systems hand to outgoing connections.
_TUNNEL_PORTS = range(20000, 32000)
_SSH_FAILED, _NOT_FOUND = 255, 127


def join(host: Host, fleet: FleetSettings, program: str, flags: Sequence[str]) -> None:
    """A server elsewhere needs no tunnel: the host connects with its own TLS settings and key."""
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
        raise TfxError(f"the connection to {host.name} failed", fix="see what ssh said above, then join again")
    if code == _NOT_FOUND:
        raise TfxError(f"{host.name} has no {program}", fix="install triflux there, or name its path with --tfx")
    if code:
        raise TfxError(f"the worker on {host.name} exited {code}", fix="do there what it said above, then join again")
