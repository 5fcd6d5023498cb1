"""Starting, monitoring and messaging Claude Code on another machine."""

import base64
import contextlib
import hashlib
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config import hosts
from tfx_plugin.config.files import read_text
from tfx_plugin.config.hosts import Host
from tfx_plugin.runs import process
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.terminals.keyboard import as_text
from tfx_plugin.terminals.multiplexer import pasteable
from tfx_plugin.terminals.remote_session import WORKING, Delivery, RemoteSession, RemoteStatus, server
from tfx_plugin.terminals.shell import LOCAL, NEEDED, Login, Shell, logged_in

_START_SECONDS = 30
_ENTER = 'case $1 in "~" | "~/"*) set -- "$HOME${1#"~"}";; esac; CDPATH= cd -- "$1" && pwd'
_MAX_FILE_BYTES = 5_000_000
_IN_STATE = 'umask 077; state="${XDG_STATE_HOME:-$HOME/.local/state}/triflux/remote"; mkdir -p "$state" && '
_NEW_FOLDER = _IN_STATE + 'mktemp -d "$state/files.XXXXXX"'
_NEW_PROMPT = _IN_STATE + 'file=$(mktemp "$state/prompt.XXXXXX") && cat >"$file" && echo "$file"'


@dataclass(frozen=True)
class Probe:
    host: str
    system: str
    latency_ms: int
    programs: Mapping[str, str]
    missing: Sequence[str]


@dataclass(frozen=True)
class RemoteResult:
    status: RemoteStatus
    answer: str | None = None
    delivery: Delivery | None = None


@dataclass(frozen=True)
class FirstPrompt:
    prompt: str
    files: Mapping[str, bytes]

    def copy_files(self, shell: Shell) -> str:
        """Copy the files to the host. Returns the prompt with their paths appended."""
        if not self.files:
            return self.prompt
        folder = shell.script(_NEW_FOLDER).removesuffix("\n")
        for name, content in self.files.items():
            shell.script('base64 -d >"$1"', f"{folder}/{name}", stdin=base64.b64encode(content).decode())
        copies = "".join(f"\n- {folder}/{name}" for name in self.files)
        return f"{self.prompt}\n\nThese files were copied here for you:{copies}".strip()


def find_host(word: str | None) -> Host:
    return LOCAL if word == LOCAL.name else hosts.load().find(word)


def probe(host: Host) -> Probe:
    with _login(host) as login:
        began = time.monotonic()
        system = login.shell.run(["uname", "-sm"]).strip()
        latency = round((time.monotonic() - began) * 1000)
    return Probe(host.name, system, latency, login.programs, [name for name in NEEDED if name not in login.programs])


def start(host: Host, name: str | None, directory: str | None, first_prompt: FirstPrompt) -> RemoteResult:
    name = name or secrets.token_hex(3)
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise Misuse(
            f"'{name}' is not a valid session name", fix="use up to 60 letters, digits, dashes and underscores"
        )
    with _login(host) as login:
        login.program("claude")
        session = RemoteSession(login, name)
        if name in server(login).sessions():
            raise Misuse(f"there is a session {session.id} already", fix="choose another --name, or stop that one")
        folder = _folder(login, directory or ("." if host is LOCAL else host.default_dir))
        prompt = first_prompt.copy_files(login.shell)
        session.start(folder, _upload_prompt(login.shell, prompt) if prompt else None)
        status = session.wait_for(lambda status: status.state != "starting", _START_SECONDS)
        if not prompt or status.state == "ended":
            return RemoteResult(status)
        delivery = session.confirm(prompt) if status.conversation else "pending"
        return RemoteResult(session.status(), delivery=delivery)


def listing(host: Host | None) -> tuple[list[RemoteStatus], list[str]]:
    """The sessions of one host or of all, and an error message for each host that could not be reached."""
    if host:
        return _statuses(host), []
    everywhere = [LOCAL, *hosts.load().by_name.values()]
    statuses, problems = [], []
    with ThreadPoolExecutor(max_workers=16) as pool:
        for asked in [pool.submit(_statuses, each, may_ask=False) for each in everywhere]:
            try:
                statuses += asked.result()
            except TfxError as error:
                problems.append(error.message)
    return statuses, problems


def send(host: Host, name: str, text: str, seconds: float, *, is_command: bool) -> Delivery:
    from filelock import FileLock

    if not (text := pasteable(text).strip()):
        raise Misuse("there is nothing to send", fix="give the text, or `-` to read it from standard input")
    # Two pastes at once would become one message.
    lock = os.path.join(
        paths.private_state_dir("remote"), hashlib.sha256(ascii((host.name, name)).encode()).hexdigest()
    )
    with _session(host, name) as session, FileLock(lock):
        return session.send(text if is_command else as_text(text), seconds)


def monitor(host: Host, name: str, seconds: float = 0) -> RemoteResult:
    """The session's status and last answer, after waiting up to `seconds` for it to finish working."""
    with _session(host, name) as session:
        status = session.wait_for(lambda status: status.state not in WORKING, seconds)
        return RemoteResult(status, session.answer(status))


def follow(host: Host, name: str, notify: Callable[[RemoteResult], None]) -> RemoteResult:
    """Call `notify` for each new state or answer, until the session ends."""
    with _session(host, name) as session:
        last_seen = None
        while (status := session.status()).state != "ended":
            result = RemoteResult(status, session.answer(status))
            if last_seen != (last_seen := (status.state, result.answer)):
                notify(result)
            time.sleep(1)
        return RemoteResult(status)


def attach_argv(host: Host, name: str) -> list[str]:
    with _session(host, name) as session:
        return session.attach_argv()


def stop(host: Host, name: str) -> RemoteStatus:
    with _session(host, name) as session:
        status = session.status()
        session.stop()
        return status


def _login(host: Host, *, may_ask: bool = True) -> contextlib.AbstractContextManager[Login]:
    return logged_in(host, process.inherited_env(), may_ask=may_ask and os.isatty(0))


@contextlib.contextmanager
def _session(host: Host, name: str) -> Iterator[RemoteSession]:
    with _login(host) as login:
        yield RemoteSession(login, name)


def _statuses(host: Host, *, may_ask: bool = True) -> list[RemoteStatus]:
    with _login(host, may_ask=may_ask) as login:
        names = server(login).sessions() if "tmux" in login.programs else []
        return [RemoteSession(login, name).status() for name in names]


def _folder(login: Login, directory: str) -> str:
    """Resolve the folder on the host. If it did not exist, tmux would silently use the home folder."""
    if not (found := login.shell.script(f"{_ENTER}; true", directory).removesuffix("\n")):
        raise Misuse(f"there is no folder {directory} on {login.host.name}", fix="give --dir a path on that host")
    return found


def _upload_prompt(shell: Shell, prompt: str) -> str:
    """Write the prompt to a private file on the host, and return its path."""
    return shell.script(_NEW_PROMPT, stdin=prompt).removesuffix("\n")


def build_first_prompt(
    prompt: str, handoff: Path | None, transfers: Sequence[Path], *, is_command: bool
) -> FirstPrompt:
    note = read_text(handoff) if handoff else ""
    if note is None:
        raise Misuse(f"there is no handoff file {handoff}", fix="give --handoff a file on this machine")
    files = {path.name: _content(path) for path in transfers}
    if len(files) < len(set(transfers)):
        raise Misuse("two files to transfer have the same name", fix="rename one of them")
    text = pasteable(f"{note.strip()}\n\n{prompt}").strip()
    return FirstPrompt(text if is_command else as_text(text), files)


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}", fix="give --transfer a file on this machine") from None
    if len(content) > _MAX_FILE_BYTES:
        raise Misuse(f"{path} is over 5 MB", fix="copy it with scp")
    return content
