"""Knowing a worker when it calls. The hub is outside every sandbox, so any tool would be its way out."""

import contextlib
from collections.abc import Iterator

import psutil

from tfx_plugin.runs.environment import lineage


def is_under_worker() -> bool:
    """Ancestors count, because Codex hides most variables from the MCP servers that it starts."""
    return any(map(_is_marked, [psutil.Process(), *psutil.Process().parents()]))


def is_workers_connection(client_port: int) -> bool:
    for process in _workers_processes():
        with contextlib.suppress(psutil.Error):
            if any(each.laddr and each.laddr.port == client_port for each in process.net_connections("tcp")):
                return True
    return False


def _workers_processes() -> Iterator[psutil.Process]:
    for process in filter(_is_marked, psutil.process_iter()):
        with contextlib.suppress(psutil.Error):
            yield from [process, *process.children()]


def _is_marked(process: psutil.Process) -> bool:
    try:
        return bool(lineage(process.environ()))
    except (psutil.Error, OSError):
        return False
