"""Starting, watching and steering Claude Code on another machine."""

import contextlib
import hashlib
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tfx_plugin.config import hosts
from tfx_plugin.config.hosts import Host
from tfx_plugin.live import remote_parcel
from tfx_plugin.runs import process
from tfx_plugin.state import locks, paths
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.terminals.keyboard import as_text
from tfx_plugin.terminals.login import LOCAL, NEEDED, Login, logged_in
from tfx_plugin.terminals.multiplexer import pasteable
from tfx_plugin.terminals.remote_session import WORKING, Delivery, Look, RemoteSession, server

_START_SECONDS = 30
_ENTER = 'case $1 in "~" | "~/"*) set -- "$HOME${1#"~"}";; esac; CDPATH= cd -- "$1" && pwd'


@dataclass(frozen=True)
class Probe:
    host: str
    system: str
    latency_ms: int
    programs: Mapping[str, str]
    missing: Sequence[str]


@dataclass(frozen=True)
class Report:
    look: Look
    answer: str | None = None
    delivery: Delivery | None = None


def find_host(word: str | None) -> Host:
    return LOCAL if word == LOCAL.name else hosts.load().find(word)


def probe(host: Host) -> Probe:
    with _login(host) as login:
        began = time.monotonic()
        system = login.shell.run(["uname", "-sm"]).strip()
        latency = round((time.monotonic() - began) * 1000)
    return Probe(host.name, system, latency, login.programs, [name for name in NEEDED if name not in login.programs])


def start(host: Host, name: str | None, directory: str | None, parcel: remote_parcel.Parcel) -> Report:
    name = name or secrets.token_hex(3)
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise Misuse(f"'{name}' cannot name a session", fix="use up to 60 letters, digits, dashes and underscores")
    with _login(host) as login:
        login.program("claude")
        session = RemoteSession(login, name)
        if name in server(login).sessions():
            raise Misuse(f"there is a session {session.id} already", fix="choose another --name, or stop that one")
        folder = _folder(login, directory or ("." if host is LOCAL else host.default_dir))
        prompt = parcel.copy_files(login.shell)
        session.start(folder, remote_parcel.stow(login.shell, prompt) if prompt else None)
        look = session.look_until(lambda look: look.state != "starting", _START_SECONDS)
        if not prompt or look.state == "ended":
            return Report(look)
        delivery = session.confirm(prompt) if look.conversation else "pending"
        return Report(session.look(), delivery=delivery)


def listing(host: Host | None) -> tuple[list[Look], list[str]]:
    """The sessions of one host or of all, and why any host could not be asked."""
    if host:
        return _looks(host), []
    everywhere = [LOCAL, *hosts.load().by_name.values()]
    looks, problems = [], []
    with ThreadPoolExecutor(max_workers=16) as pool:
        for asked in [pool.submit(_looks, each, may_ask=False) for each in everywhere]:
            try:
                looks += asked.result()
            except TfxError as error:
                problems.append(error.message)
    return looks, problems


def send(host: Host, name: str, text: str, seconds: float, *, is_command: bool) -> Delivery:
    if not (text := pasteable(text).strip()):
        raise Misuse("there is nothing to send", fix="give the text, or `-` to read it from standard input")
    # Two pastes at once would become one message.
    lock = os.path.join(
        paths.private_state_dir("remote"), hashlib.sha256(ascii((host.name, name)).encode()).hexdigest()
    )
    with _session(host, name) as session, locks.hold(lock):
        return session.send(text if is_command else as_text(text), seconds)


def monitor(host: Host, name: str, seconds: float = 0) -> Report:
    """After waiting up to `seconds` for the session to stop working."""
    with _session(host, name) as session:
        look = session.look_until(lambda look: look.state not in WORKING, seconds)
        return Report(look, session.answer(look))


def follow(host: Host, name: str, tell: Callable[[Report], None]) -> Report:
    """Tell of each new state or answer, until the session ends."""
    with _session(host, name) as session:
        told = None
        while (look := session.look()).state != "ended":
            report = Report(look, session.answer(look))
            if told != (told := (look.state, report.answer)):
                tell(report)
            time.sleep(1)
        return Report(look)


def attach_argv(host: Host, name: str) -> list[str]:
    with _session(host, name) as session:
        return session.attach_argv()


def stop(host: Host, name: str) -> Look:
    with _session(host, name) as session:
        look = session.look()
        session.stop()
        return look


def _login(host: Host, *, may_ask: bool = True) -> contextlib.AbstractContextManager[Login]:
    return logged_in(host, process.inherited_env(), may_ask=may_ask and os.isatty(0))


@contextlib.contextmanager
def _session(host: Host, name: str) -> Iterator[RemoteSession]:
    with _login(host) as login:
        yield RemoteSession(login, name)


def _looks(host: Host, *, may_ask: bool = True) -> list[Look]:
    with _login(host, may_ask=may_ask) as login:
        names = server(login).sessions() if "tmux" in login.programs else []
        return [RemoteSession(login, name).look() for name in names]


def _folder(login: Login, directory: str) -> str:
    """Given a folder that is not there, tmux would start in the home folder without a word."""
    if not (found := login.shell.script(f"{_ENTER}; true", directory).removesuffix("\n")):
        raise Misuse(f"there is no folder {directory} on {login.host.name}", fix="give --dir a path on that host")
    return found
