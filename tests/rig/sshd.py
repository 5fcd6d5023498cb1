"""A real sshd on loopback, through which one throwaway user logs in as another.

ssh and sshd find `~` in the password database, not in $HOME. So every file that either would look for there is named
here, and sshd runs in a user namespace whose password database has only the throwaway user.
"""

import contextlib
import shutil
import socket
import subprocess

import psutil

from rig.home import until

SSHD = "/usr/sbin/sshd"
USER = "guest"
# Without a `tty` group, sshd does not try to give a terminal to a group that the namespace lacks.
_ENTER = (
    'mount --bind "$1" /etc/passwd && mount --bind /dev/null /etc/group && '
    'exec unshare --map-user=1000 --map-group=1000 "$2" -D -e -f "$3"'
)


class Sshd:
    """`ssh box`, run by `client`, logs in as `remote`, whose PATH and settings come only from their profile."""

    def __init__(self, client, remote, shell="/bin/bash"):
        self.client, self.remote, self._shell = client, remote, shell
        self._folder = remote.root / "sshd"
        self._folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        for key in ("host", "user"):
            remote.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self._folder / key).check_returncode()
        self._configure_server()
        self._configure_client()

    def _configure_server(self):
        remote, folder = self.remote, self._folder
        exports = "".join(f"export {name}='{value}'\n" for name, value in remote.env.items() if name != "SHELL")
        for profile in (".profile", ".zprofile", ".config/fish/config.fish"):
            remote.write(profile, f"printf 'Welcome!'\n{exports}")
        remote.write(folder / "passwd", f"{USER}:*:1000:1000::{remote.path}:{self._shell}\n")
        remote.write(
            folder / "config",
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nPermitUserRC no\nAuthenticationMethods publickey\n"
            f"SetEnv TMUX_TMPDIR={remote.env['TMUX_TMPDIR']}\n",
        )

    def _configure_client(self):
        client, folder = self.client, self._folder
        self.known_hosts = client.write(".ssh/known_hosts", f"box {(folder / 'host.pub').read_text()}")
        config = client.write(
            ".ssh/config",
            f"Host box\n  User {USER}\n  Port {self.port}\n  HostKeyAlias box\n"
            f"Host *\n  HostName 127.0.0.1\n  Port {self.port}\n  IdentityFile {folder}/user\n  IdentitiesOnly yes\n"
            f"  IdentityAgent none\n  UserKnownHostsFile {self.known_hosts}\n  GlobalKnownHostsFile none\n"
            "  KexAlgorithms curve25519-sha256\n",
        )
        client.write(client.bin / "ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"\n').chmod(0o755)

    def __enter__(self):
        log = self._folder / "log"
        files = (self._folder / "passwd", SSHD, self._folder / "config")
        with log.open("wb") as stderr:
            self._server = subprocess.Popen(
                ["unshare", "--map-root-user", "--mount", "sh", "-c", _ENTER, "sh", *files],
                env={"PATH": self.remote.env["PATH"]},
                stdin=subprocess.DEVNULL,
                stderr=stderr,
            )
        until(lambda: "listening" in log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, log.read_text()
        return self

    def connections(self):
        return psutil.Process(self._server.pid).children()

    def cut(self):
        """Drop every connection, without a goodbye."""
        for process in psutil.Process(self._server.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.name().startswith("sshd"):
                    process.kill()

    def stop(self):
        if self._server.poll() is None:
            self.cut()
            self._server.kill()
            self._server.wait()

    def __exit__(self, *_):
        self.stop()
