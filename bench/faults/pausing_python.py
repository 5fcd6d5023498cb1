"""Runs the script that it is given, and pauses before each file that this renames or removes.

triflux writes a file by renaming a new one onto it, so these are the moments between any two of its writes.
"""

import _socket  # `socket` is slow to import.
import os
import runpy
import sys


def main() -> None:
    port, tree = int(sys.argv[1]), os.getcwd() + os.sep

    def pause(event: str, args: tuple[object, ...]) -> None:
        if event not in ("os.rename", "os.remove"):
            return
        path = str(args[1] if event == "os.rename" else args[0])
        if path.startswith(tree) and not path.startswith(f"{tree}.git/"):
            kind = b"user-file\n"
        elif event == "os.rename":
            kind = b"own-file\n"
        else:
            return
        server = _socket.socket()
        server.connect(("127.0.0.1", port))
        server.sendall(kind)
        server.recv(1)
        server.close()

    sys.addaudithook(pause)
    del sys.argv[: sys.argv.index("-I") + 1]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
