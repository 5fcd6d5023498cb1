"""Logging in to a host, and finding its programs. Whatever looks for a program and whatever starts it come this way."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tfx_plugin.config.hosts import Host
from tfx_plugin.state.errors import TfxError
from tfx_plugin.terminals import ssh
from tfx_plugin.terminals.shell import Disconnected, Shell

LOCAL = Host("local", "")
"""This machine, without ssh."""
NEEDED = ("tmux", "claude")

_PROGRAMS = (*NEEDED, "codex", "gemini")


@dataclass(frozen=True)
class Login:
    host: Host
    shell: Shell
    programs: Mapping[str, str]
    """The path of each that was found."""

    def program(self, name: str) -> str:
        if name not in self.programs:
            fix = "install it there, or put its folder on the PATH in that user's profile"
            raise TfxError(f"{name} was not found on {self.host.name}", fix=fix)
        return self.programs[name]


@contextlib.contextmanager
def logged_in(host: Host, env: Mapping[str, str], *, may_ask: bool) -> Iterator[Login]:
    login = _log_in(host, env, may_ask=may_ask, interactive=False)
    if host is not LOCAL and not login.programs.keys() >= set(NEEDED):
        # nvm and its like set PATH in .bashrc or .zshrc. Those may do anything, so they are the second choice.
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
