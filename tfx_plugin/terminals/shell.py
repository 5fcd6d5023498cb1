"""Logging in to a host, finding its programs, and running commands there in one long-lived `sh`.

A whole `tfx remote` call needs only one login, and untrusted text never passes through the host's login shell.
Programs are found and started in the same shell, so both see the same PATH.
"""

import contextlib
import shlex
import subprocess
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tfx_plugin.config.hosts import Host
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line
from tfx_plugin.terminals import ssh

_TIMEOUT_SECONDS = 60
LOCAL = Host("local", "")
"""This machine, reached without ssh."""
NEEDED = ("tmux", "claude")

_PROGRAMS = (*NEEDED, "codex", "gemini")


class Disconnected(TfxError):
    """The connection was lost, so the outcome of the last command is unknown."""


class Shell:
    def __init__(self, place: str, argv_for: Callable[[str], Sequence[str]], env: Mapping[str, str], fix: str) -> None:
        """`argv_for` gives the command that runs a script at that place. `fix` is for when it cannot be reached."""
        self._place, self._fix, self._mark = place, fix, uuid.uuid4().hex
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (close() closes it)
        argv = argv_for(f"echo; echo {self._mark} 0; exec sh")
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=self._stderr)
        except OSError as error:
            raise TfxError(f"{argv[0]} did not run: {error.strerror}", fix="check that it is installed") from None
        self._exchange("")  # Skips whatever the profile prints.

    def run(self, argv: Sequence[str], *, stdin: str = "") -> str:
        output, code, stderr = self._exchange(
            f"{{ said=$(printf %s {shlex.quote(stdin)} | {shlex.join(argv)} 2>&1 >&3 3>&-); }} 3>&1; "
            f"printf '\\n%s %s %s\\n' {self._mark} $? \"$(printf %s \"$said\" | tr '\\n' ' ')\"\n"
        )
        if code:
            raise TfxError(f"{argv[0]} failed on {self._place}: {one_line(stderr, 200)}", fix="try it there by hand")
        return output

    def script(self, source: str, *args: str, stdin: str = "") -> str:
        """`source` must be trusted. Untrusted text goes in `args`, as $1 and so on, or in `stdin`."""
        return self.run(["sh", "-c", source, "sh", *args], stdin=stdin)

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()
        self._stderr.close()

    def _exchange(self, request: str) -> tuple[str, int, str]:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(_TIMEOUT_SECONDS, self._process.kill)
        watchdog.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(request.encode(errors="replace"))
                self._process.stdin.flush()
            lines: list[str] = []
            for line in (raw.decode(errors="replace") for raw in self._process.stdout):
                if line.startswith(self._mark):
                    code, _, stderr = line.removeprefix(self._mark).strip().partition(" ")
                    return "".join(lines).removesuffix("\n"), int(code), stderr
                lines.append(line)
        finally:
            watchdog.cancel()
        self._stderr.seek(0)
        errors = self._stderr.read().decode(errors="replace").strip().splitlines() or ["it stopped answering"]
        raise Disconnected(f"no connection to {self._place}: {one_line(errors[-1], 200)}", fix=self._fix)


@dataclass(frozen=True)
class Login:
    host: Host
    shell: Shell
    programs: Mapping[str, str]
    """The path of each program that was found."""

    def program(self, name: str) -> str:
        if name not in self.programs:
            fix = "install it there, or put its folder on the PATH in that user's profile"
            raise TfxError(f"{name} was not found on {self.host.name}", fix=fix)
        return self.programs[name]


@contextlib.contextmanager
def logged_in(host: Host, env: Mapping[str, str], *, may_ask: bool) -> Iterator[Login]:
    login = _log_in(host, env, may_ask=may_ask, interactive=False)
    if host is not LOCAL and not login.programs.keys() >= set(NEEDED):
        # Tools such as nvm set PATH in .bashrc or .zshrc. Those files may do anything, so they are only a fallback.
        with contextlib.suppress(Disconnected):
            first, login = login, _log_in(host, env, may_ask=may_ask, interactive=True)
            first.shell.close()
    with contextlib.closing(login.shell):
        yield login


def _log_in(host: Host, env: Mapping[str, str], *, may_ask: bool, interactive: bool) -> Login:
    def argv_for(script: str) -> list[str]:
        if host is LOCAL:
            return ["sh", "-c", script]
        command = ssh.through_profile(host, script, interactive=interactive)
        return ssh.ssh_argv(host, "-T", "-o", "ClearAllForwardings=yes", command=command, may_ask=may_ask)

    by_hand = shlex.join(["ssh", f"{host.user}@{host.address}" if host.user else host.address])
    fix = "try again" if host is LOCAL else f"make `{by_hand}` work in a terminal, then try again"
    shell = Shell(host.name, argv_for, env, fix)
    paths = shell.script('for name; do command -v "$name" || echo; done', *_PROGRAMS).splitlines()
    return Login(host, shell, {name: path for name, path in zip(_PROGRAMS, paths, strict=True) if path})
