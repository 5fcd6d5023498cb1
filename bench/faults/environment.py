"""A throwaway user on two small disks, whose runs pause at each injection point until they are released.

An injection point is a call of git, the start of the check, or a request to the model.
"""

import contextlib
import json
import re
import shutil
import socketserver
import sqlite3
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.faults import model
from bench.faults.scenarios import Scenario
from rig.home import Home
from rig.models import Models
from rig.tfx import TFX

DISK_BYTES = 16 * 2**20


@dataclass
class Environment:
    home: Any
    models: Any
    scenario: Scenario
    on_point: Callable[[str], None] = lambda _: None
    answer: Callable[[Any], object] = model.reply
    files: dict[str, str] = field(default_factory=dict)
    """What the user has put in the tree."""

    def tfx(self, *args: str) -> dict[str, Any]:
        done = self.home.run(TFX, *args, "--json", timeout=300)
        if "Traceback" in done.stderr or not done.stdout:
            return {"status": "crashed", "error": done.stderr}
        return dict(json.loads(done.stdout))

    def write(self, name: str, text: str) -> None:
        self.home.write(self.home.repo / name, text)
        self.files[name] = text

    def tree(self) -> dict[str, str]:
        paths = (path.relative_to(self.home.repo) for path in self.home.repo.rglob("*") if path.is_file())
        return {str(path): (self.home.repo / path).read_text() for path in paths if ".git" not in path.parts}

    def query(self, sql: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(self.home.state / "runs.db", timeout=60)) as store:
            return store.execute(sql).fetchall()

    def reach_point(self, kind: str) -> None:
        if any(self.home.state.glob("watchlist/running/*.json")):
            self.on_point(kind)


@contextlib.contextmanager
def create_environment(tools: Path, scenario: Scenario, *, real_codex: bool) -> Iterator[Environment]:
    with (
        Models() as models,
        Home(tools, models.url, clis=["codex"]) as home,
        _small_disk(home.state),
        _small_disk(home.repo),
    ):
        env = Environment(home, models, scenario)
        if not real_codex:
            home.stand_in("codex", Path(__file__).with_name("fake_codex.py").read_text())

        def answer(request: Any) -> object:
            env.reach_point("model")
            return env.answer(request)

        models.codex.answers(answer)
        home.git("init", "--quiet", "--initial-branch=main", "--template=")
        scenario.set_up(home)
        env.files = env.tree()
        with _injection_points(env, str(shutil.which("git", path=tools))):
            yield env


@contextlib.contextmanager
def _small_disk(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES},mode=700", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def _injection_points(env: Environment, git: str) -> Iterator[None]:
    """Puts `pause` and a `git` wrapper on PATH. Each sends its verb to our server, and waits until that hangs up."""
    home = env.home

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            words = self.rfile.readline().decode().split()
            env.reach_point(next(word for word in words if re.fullmatch(r"[a-z][a-z-]*", word)))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        wait = f'{{ echo "$@" >&3; read <&3; }} 3<> /dev/tcp/127.0.0.1/{server.server_address[1]}'
        # A worker's own calls of git are not injection points.
        for name, script in {"pause": wait, "git": f'[ "$TFX_JOBS" ] || {wait}\nexec {git} "$@"'}.items():
            home.write(home.bin / name, f"#!/bin/bash\n{script}\n").chmod(0o755)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield
        finally:
            server.shutdown()
