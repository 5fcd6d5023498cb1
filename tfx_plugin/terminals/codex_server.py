"""JSON-RPC with a Codex app-server: the shared daemon over its WebSocket, or a passing one over pipes."""

import contextlib
import itertools
import json
import subprocess
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tfx_plugin import __version__
from tfx_plugin.terminals.sessions import Unreachable

_PATIENCE_SECONDS = 20


class NoReply(Exception):
    """The call may or may not have been carried out."""


class Server:
    def __init__(self, write: Callable[[str], object], read: Callable[[], str | bytes]) -> None:
        self._write, self._read, self._ids = write, read, itertools.count()
        client = {"name": "triflux", "version": __version__}
        try:
            self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        except NoReply as error:
            raise Unreachable(f"its app-server does not answer ({error})") from None
        write(json.dumps({"method": "initialized"}))

    def call(self, method: str, **params: object) -> Any:
        from websockets.exceptions import WebSocketException

        number = next(self._ids)
        try:
            self._write(json.dumps({"id": number, "method": method, "params": params}))
            # The server's own requests, such as for an approval, have ids too. They are the user's to answer.
            while "method" in (reply := json.loads(self._read())) or reply.get("id") != number:
                pass
        except (OSError, ValueError, WebSocketException) as error:
            raise NoReply(error) from None
        if "error" in reply:
            raise Unreachable(f"its app-server refused {method} ({reply['error'].get('message')})")
        return reply["result"]


@contextlib.contextmanager
def daemon(socket_path: str) -> Iterator[Server]:
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import unix_connect

    with contextlib.ExitStack() as stack:
        try:
            link = stack.enter_context(unix_connect(socket_path, compression=None, max_size=None))
        except (OSError, WebSocketException) as error:
            raise Unreachable(f"Codex's daemon does not answer ({error})") from None
        yield Server(link.send, lambda: link.recv(_PATIENCE_SECONDS))


@contextlib.contextmanager
def passing(binary: str) -> Iterator[Server]:
    """It ends when its input does."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [binary, "app-server"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, encoding="utf-8"
    ) as process:
        assert process.stdout
        watchdog = threading.Timer(_PATIENCE_SECONDS, process.terminate)
        watchdog.start()
        try:
            yield Server(lambda line: print(line, file=process.stdin, flush=True), process.stdout.readline)
        finally:
            watchdog.cancel()
            process.terminate()
