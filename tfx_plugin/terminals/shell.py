"""One `sh`, here or at the far end of ssh, that runs command after command.

So a whole `tfx remote` call costs one login, and nobody's text passes through the host's own kind of shell.
"""

import contextlib
import shlex
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence

from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line

_PATIENCE_SECONDS = 60


class Disconnected(TfxError):
    """What the last command did is not known."""


class Shell:
    def __init__(self, place: str, argv_for: Callable[[str], Sequence[str]], env: Mapping[str, str], fix: str) -> None:
        """`argv_for` gives the command that runs a script at that place. `fix` is for when it cannot be reached."""
        self._place, self._fix, self._mark = place, fix, uuid.uuid4().hex
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (close() closes it)
        argv = argv_for(f"echo; echo {self._mark} 0; exec sh")
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=self._complaints)
        except OSError as error:
            raise TfxError(f"{argv[0]} did not run: {error.strerror}", fix="check that it is installed") from None
        self._exchange("")  # Past whatever the profile prints.

    def run(self, argv: Sequence[str], *, stdin: str = "") -> str:
        output, code, complaint = self._exchange(
            f"{{ said=$(printf %s {shlex.quote(stdin)} | {shlex.join(argv)} 2>&1 >&3 3>&-); }} 3>&1; "
            f"printf '\\n%s %s %s\\n' {self._mark} $? \"$(printf %s \"$said\" | tr '\\n' ' ')\"\n"
        )
        if code:
            raise TfxError(f"{argv[0]} failed on {self._place}: {one_line(complaint, 200)}", fix="try it there by hand")
        return output

    def script(self, source: str, *args: str, stdin: str = "") -> str:
        """`source` is our own. Anyone's text goes in `args`, as $1 and so on, or in `stdin`."""
        return self.run(["sh", "-c", source, "sh", *args], stdin=stdin)

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()
        self._complaints.close()

    def _exchange(self, request: str) -> tuple[str, int, str]:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(_PATIENCE_SECONDS, self._process.kill)
        watchdog.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(request.encode(errors="replace"))
                self._process.stdin.flush()
            lines: list[str] = []
            for line in (raw.decode(errors="replace") for raw in self._process.stdout):
                if line.startswith(self._mark):
                    code, _, complaint = line.removeprefix(self._mark).strip().partition(" ")
                    return "".join(lines).removesuffix("\n"), int(code), complaint
                lines.append(line)
        finally:
            watchdog.cancel()
        self._complaints.seek(0)
        said = self._complaints.read().decode(errors="replace").strip().splitlines() or ["it stopped answering"]
        raise Disconnected(f"no connection to {self._place}: {one_line(said[-1], 200)}", fix=self._fix)
