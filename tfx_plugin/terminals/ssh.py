"""The command line of the system's ssh. The user's own config, keys and known hosts apply as they are."""

import re
import subprocess
from collections.abc import Sequence

from tfx_plugin.config.hosts import Host

_OPTIONS = (
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "RemoteCommand=none",  # ssh refuses a command if the user's config has one too.
)


def ssh_argv(host: Host, *options: str, command: str | None = None, may_ask: bool = False) -> list[str]:
    """`command` is for the host's login shell. With `may_ask`, ssh can ask for a password, or about a new host key."""
    settings = [word for option in (*_OPTIONS, *([] if may_ask else ["BatchMode=yes"])) for word in ("-o", option)]
    user = ["-l", host.user] if host.user else []
    port = ["-p", str(host.port)] if host.port else []
    return ["ssh", *options, *settings, *user, *port, "--", host.address, *([command] if command else [])]


def command_line(host: Host, argv: Sequence[str]) -> str:
    """Quote `argv` for the host's login shell."""
    if host.os == "windows":
        return subprocess.list2cmdline(argv)
    # Not shlex: zsh expands a bare `=word`, and fish reads backslashes inside single quotes.
    return " ".join("'" + re.sub(r"(['\\])", r"'\\\1'", word) + "'" for word in argv)


def through_profile(host: Host, script: str, *, interactive: bool = False) -> str:
    """A command line that runs `script` with the user's PATH, which sshd alone does not give it."""
    words = ["-l", *(["-i"] if interactive else []), "-c", script]
    shell = "bash" if host.os == "windows" else 'exec "$SHELL"'
    return f"{shell} {command_line(host, words)}"
