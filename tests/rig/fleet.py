"""A real Temporal server, a git remote, and workers that are each a throwaway user of their own."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from rig.home import Home, until
from rig.tfx import TFX, Tfx

TEMPORAL = Path(sys.prefix).parent / "temporal/bin/temporal"


class Machine:
    def __init__(self, fleet, name, slots):
        self.name, self._slots = name, slots
        self.home = Home(fleet.tools, fleet.model_url, clis=["codex"])
        fleet.configure(self.home)
        self._fleet = fleet
        self.log = self.home.root / "worker.log"
        self.process = None

    def start(self):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [TFX, "fleet", "worker", "--name", self.name, "--slots", str(self._slots)],
                cwd=self.home.path,
                env=self.home.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_until_ready(self):
        until(lambda: "takes checks" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text() + self._fleet.server_log()

    def children(self):
        return [process for process in self.home.processes() if process.pid != self.process.pid]

    def signal_all(self, number):
        """As when the whole machine dies, sleeps or wakes."""
        for process in self.home.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


class Fleet(contextlib.ExitStack):
    def __init__(self, tools, model_url):
        super().__init__()
        self.tools, self.model_url = tools, model_url
        self.home = self.enter_context(Home(tools, model_url, clis=[]))
        self.tfx = Tfx(self.home)
        self.machines = {}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.remote = self.home.root / "fleet.git"
        self.home.git("init", "--quiet", "--bare", self.remote)
        (self.home.bin / "temporal").symlink_to(TEMPORAL)
        self.configure(self.home)

    def configure(self, home, settings=""):
        Tfx(home).configure(f'[fleet]\naddress = "{self.address}"\nremote = "{self.remote}"\n{settings}')

    def up(self):
        result = self.tfx("fleet", "up")
        assert result.exit_code == 0, f"{result}\n{self.server_log()}"

    def server_log(self):
        return (self.home.state / "fleet/server.log").read_text()

    def add(self, *names, slots):
        for name in names:
            self.machines[name] = machine = Machine(self, name, slots)
            self.enter_context(machine.home)
            machine.start()
        for name in names:
            self.machines[name].wait_until_ready()

    def refs(self):
        return self.home.git("for-each-ref", cwd=self.remote).splitlines()

    def temporal(self, *args):
        done = self.home.run(TEMPORAL, *args, "--address", self.address, "--output", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "{}")
