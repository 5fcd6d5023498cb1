"""Detecting calls from triflux workers. The hub runs outside every sandbox, so its tools would let one escape."""

import contextlib
import socket
import struct
import sys
from collections.abc import Iterator
from typing import Any

import psutil

from tfx_plugin.runs.run import parent_jobs

if sys.platform == "linux":
    _PEER_PID = (socket.SOL_SOCKET, socket.SO_PEERCRED)
else:
    _PEER_PID = (0, 2)  # macOS's LOCAL_PEERPID, for which Python has no name.


class UnixListener(socket.socket):
    """Closes connections from workers. A Unix socket has no client port by which the middleware could detect them."""

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        with contextlib.suppress(OSError, psutil.Error):
            if not is_under_worker(*struct.unpack("i", connection.getsockopt(*_PEER_PID, 4))):
                return connection, address
        connection.close()
        raise ConnectionAbortedError


def is_under_worker(pid: int | None = None) -> bool:
    """Whether a process or any ancestor is a worker. Codex hides most variables from the MCP servers it starts."""
    process = psutil.Process(pid)
    return any(map(_has_worker_env, [process, *process.parents()]))


def is_workers_connection(client_port: int) -> bool:
    for process in _workers_processes():
        with contextlib.suppress(psutil.Error):
            if any(each.laddr and each.laddr.port == client_port for each in process.net_connections("tcp")):
                return True
    return False


def _workers_processes() -> Iterator[psutil.Process]:
    for process in filter(_has_worker_env, psutil.process_iter()):
        with contextlib.suppress(psutil.Error):
            yield from [process, *process.children()]


def _has_worker_env(process: psutil.Process) -> bool:
    try:
        return bool(parent_jobs(process.environ()))
    except (psutil.Error, OSError, SystemError):
        return False
