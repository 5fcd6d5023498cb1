"""A throwaway user on two small disks, whose command pauses at each injection point until it is released.

An injection point is a call of git, the start of the check, a request to the model or to GitHub, or the moment before
triflux replaces or removes a file.
"""

import contextlib
import io
import json
import os
import re
import shutil
import socketserver
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from bench.faults import model
from rig.home import PINNED_CLIS, SCRATCH, Home
from rig.models import Models
from rig.tfx import TFX

DISK_BYTES = 16 * 2**20
_COMMAND_SECONDS = 300

Receipt = dict[str, Any]


@dataclass
class Environment:
    home: Any
    models: Any
    tools: Path
    services: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Holds the servers that all the cases of a scenario share."""
    github: Any = None
    fleet: Any = None
    on_point: Callable[[str], None] = lambda _: None
    answer: Callable[[Any], object] = model.reply
    command: subprocess.Popen[str] | None = None
    """The command that pauses at the injection points."""
    files: dict[str, str] = field(default_factory=dict)
    """What the user has put in the tree."""

    def tfx(self, *args: str, pauses: bool = False) -> Receipt:
        """What the command printed, always with a `status`."""
        env = self.home.env | ({"TFX_PYTHON": str(self.home.bin / "pausing-python")} if pauses else {})
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([TFX, *args, "--json"], cwd=self.home.repo, env=env, text=True, **pipes) as command:
            if pauses:
                self.command = command
            try:
                printed, errors = command.communicate(timeout=_COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                command.kill()
                return {"status": "crashed", "error": f"`tfx {args[0]}` never ended"}
        if "Traceback" in errors or not (printed or command.returncode < 0 or command.returncode > 128):
            return {"status": "crashed", "error": errors}
        if not printed:
            return {"status": "killed"}
        return {"status": "refused" if command.returncode else "done", **json.loads(printed)}

    def require(self, *args: str, status: str = "done") -> Receipt:
        """A command that sets the scene."""
        if (receipt := self.tfx(*args))["status"] != status:
            raise RuntimeError(f"tfx {args} did not end as {status}: {receipt}")
        return receipt

    def write(self, name: str, text: str) -> None:
        self.home.write(self.home.repo / name, text)
        self.files[name] = text

    def tree(self) -> dict[str, str]:
        """The text of each file, and the target of each link."""
        found = {}
        for folder, folders, names in os.walk(self.home.repo):
            folders[:] = set(folders) - {".git", "__pycache__"}
            for path in (Path(folder, name) for name in (*folders, *names)):
                if path.is_symlink() or path.is_file():
                    text = f"link to {path.readlink()}" if path.is_symlink() else path.read_text()
                    found[str(path.relative_to(self.home.repo))] = text
        return found

    def branches(self, *patterns: str) -> list[str]:
        return str(self.home.git("branch", "--list", "--format=%(refname)", *patterns)).split()

    def committed(self, ref: str) -> dict[str, str]:
        with tarfile.open(fileobj=io.BytesIO(self.home.run("git", "archive", ref, stdin=b"").stdout)) as archive:
            return {each.name: file.read().decode() for each in archive if (file := archive.extractfile(each))}

    def query(self, sql: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(self.home.state / "runs.db", timeout=60)) as store:
            return store.execute(sql).fetchall()

    def kill_everything(self) -> None:
        while processes := self.home.processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()


@contextlib.contextmanager
def create_environment(tools: Path) -> Iterator[Environment]:
    with Models() as models, Home(tools, models.url, clis=[]) as home:
        env = Environment(home, models, tools)

        def answer(request: Any) -> object:
            env.on_point("model")
            return env.answer(request)

        models.codex.answers(answer)
        with _small_disk(home.state), _small_disk(home.repo), _injection_points(env), env.services:
            install_codex(home, is_real=False)
            home.git("init", "--quiet", "--initial-branch=main", "--template=")
            yield env


def install_codex(home: Any, *, is_real: bool) -> None:
    home.uninstall("codex")
    if is_real:
        (home.bin / "codex").symlink_to(PINNED_CLIS / "codex")
    else:
        source = Path(__file__).with_name("fake_codex.py").read_text()
        home.write(home.bin / "codex", f"#!{sys.executable} -IS\n{source}").chmod(0o755)


@contextlib.contextmanager
def saved(env: Environment) -> Iterator[Callable[[], None]]:
    """Yields a function that puts everything back as it is now, at the same paths, which the state records."""
    home = env.home
    disks = {home.state, home.repo}

    def empty(folder: Path) -> None:
        for path in folder.iterdir():
            if any(disk.is_relative_to(path) for disk in disks):
                empty(path)
            elif path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def restore() -> None:
        env.kill_everything()
        empty(home.root)
        subprocess.run(["cp", "--archive", f"{copy}/.", home.root], check=True)
        env.files = env.tree()
        env.models.codex.requests.clear()
        if env.github:
            env.github.pulls.clear()

    with tempfile.TemporaryDirectory(prefix="tfx-saved-", dir=SCRATCH) as copy:
        subprocess.run(["cp", "--archive", f"{home.root}/.", copy], check=True)
        yield restore


@contextlib.contextmanager
def _small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES},mode=700", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def _injection_points(env: Environment) -> Iterator[None]:
    """Installs `pause`, and wrappers of git and Python. Each sends its verb to our server, which then hangs up."""
    home = env.home

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            words = self.rfile.readline().decode(errors="replace").split()
            if verb := next((word for word in words if re.fullmatch(r"[a-z][a-z-]*", word)), None):
                env.on_point(verb)

    class Server(socketserver.TCPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        port = server.server_address[1]
        wait = f'{{ echo "$@" >&3; read <&3; }} 3<> /dev/tcp/127.0.0.1/{port}'
        python = f'exec {sys.executable} -I {Path(__file__).with_name("pausing_python.py")} {port} "$@"'
        # A worker's own calls of git are not injection points.
        git = f'[ "$TFX_JOBS" ] || {wait}\nexec {shutil.which("git", path=env.tools)} "$@"'
        for name, script in {"pause": wait, "git": git, "pausing-python": python}.items():
            home.write(home.bin / name, f"#!/bin/bash\n{script}\n").chmod(0o755)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield
        finally:
            server.shutdown()
