"""The hub's server process, over standard streams or HTTP."""

import os
import socket
import sys
import time
from pathlib import Path

from tfx_plugin.hub import process, worker_detection
from tfx_plugin.runs.process import HUB_TOKEN, inherited_env
from tfx_plugin.state.errors import TfxError


def over_stdio(cwd: Path) -> None:
    from tfx_plugin.hub import mcp_server

    _prepare()
    (mcp_server.build_without_tools() if worker_detection.is_under_worker() else mcp_server.build(cwd)).run()


def over_http(port: int | None) -> None:
    token, token_path = process.load_token(), None if os.environ.get(HUB_TOKEN) else str(process.hub_file("token"))
    _prepare()
    listener = _listen_on_socket() if port is None else _listen_on_port(port)
    # These are slow to import, so they come after the socket, and a port that is in use is reported at once.
    import uvicorn

    from tfx_plugin.hub import app

    host = "localhost" if port is None else f"127.0.0.1:{listener.getsockname()[1]}"
    # The access log would hold sign-in codes.
    config = uvicorn.Config(
        app.build(host, token),
        access_log=False,
        log_level="warning",
        loop="asyncio",  # uvloop would not call the listener's `accept`.
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=2,
    )
    socket_path = listener.getsockname() if port is None else None
    process.announce(**vars(process.Hub(os.getpid(), time.time(), f"http://{host}", socket_path, token_path)))
    uvicorn.Server(config).run([listener])


def _prepare() -> None:
    """Drop the caller's session variables and folder, which the hub outlives, and forbid forks, as it has threads."""
    for name in os.environ.keys() - inherited_env().keys():
        del os.environ[name]
    os.environ["TFX_NO_FORK"] = "1"
    os.chdir(os.sep)


def _listen_on_port(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        message = f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        raise TfxError(message, fix="pass another with --port, or --port 0 for any free one") from None


def _listen_on_socket() -> socket.socket:
    if sys.platform == "win32":
        raise TfxError("Windows has no Unix sockets", fix="drop --socket")
    path = process.hub_file("socket")
    path.unlink(missing_ok=True)
    try:
        return worker_detection.UnixListener(fileno=socket.create_server(str(path), family=socket.AF_UNIX).detach())
    except OSError as error:
        # create_server's own message loses the reason for a path that is too long.
        raise TfxError(f"cannot listen on {path}: {error.__context__ or error}", fix="drop --socket") from None


if __name__ == "__main__":
    try:
        over_http(int(sys.argv[1]) if sys.argv[1:] else None)
    except TfxError as error:
        process.announce(error={"message": error.message, "fix": error.fix})
