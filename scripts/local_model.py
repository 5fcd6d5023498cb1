"""Every kind of run, with a real, unscripted model behind llama.cpp's server and the real Codex CLI."""

import argparse
import contextlib
import json
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from rig.home import Home, toolbox, until
from rig.models import Models
from rig.tfx import CALCULATOR, CHECK, Tfx

SERVER_FLAGS = "--ctx-size 8192 --parallel 1 --predict 160 --threads 1"
INSTRUCTIONS = "You are a coding assistant. Answer briefly.\n"
PROFILE = """\
model = "smollm2"
model_provider = "llama"
model_context_window = 8192
model_instructions_file = "local.md"
include_permissions_instructions = false
include_environment_context = false
skills.include_instructions = false

[model_providers.llama]
name = "llama.cpp"
base_url = "{url}/v1"
"""
LANE = '[lanes.local]\ncli = "codex"\nprofile = "local"\ntrusted = true\n'
ALL_LOCAL = "".join(f'[roles.{role}]\nlanes = ["local"]\n' for role in ("verifier", "planner"))
STILL_BROKEN = "def add(a, b):\n    return a * b\n"
RUNS = {
    "question": ("auto", "explain what calc.py does", "--cli", "local"),
    "auto": ("auto", "fix add in calc.py", "--cli", "local", "--check", CHECK),
    "review": ("review", "--cli", "local"),
    "ralph": ("auto", "fix add in calc.py", "--cli", "codex", "--retry", "ralph", "--max-iterations", "2"),
    "deep-alone": ("review", "--deep", "--lanes", "local"),
    "deep-beside": ("review", "--deep", "--lanes", "local,codex"),
    "team": ("auto", "fix add, and write a README", "--cli", "local", "--parallel", "2", "--check", CHECK),
    "debate": ("debate", "tabs or spaces?", "--lanes", "local"),
    "research": ("research", "what is the newest Python?", "--quick", "--cli", "local"),
}
# What the codex lane says, in the runs that have it beside the real model.
SCRIPTED = {"ralph": ["I fixed it."], "deep-beside": ['{"findings": []}', '{"rulings": []}']}


@contextlib.contextmanager
def serving(program: str, model: Path, home: Home) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [program, "--model", str(model), "--port", str(port), *SERVER_FLAGS.split()]
    with subprocess.Popen(argv, env=home.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: _is_ready(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _is_ready(port: int) -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def enforcing(url: str) -> Iterator[str]:
    """llama.cpp holds the model to a schema only under another key than the one that Codex sends."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if wanted := body.get("text", {}).get("format"):
                body |= {"response_format": {"type": "json_schema", "json_schema": wanted}, "tools": []}
            with urllib.request.urlopen(url + self.path, json.dumps(body).encode()) as answer:
                self.send_response_only(answer.status)
                self.end_headers()
                shutil.copyfileobj(answer, self.wfile)

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_port}"
        relay.shutdown()


def show(name: str, tfx: Tfx, models: Models) -> None:
    tfx.home.write(tfx.home.repo / "calc.py", STILL_BROKEN)
    models.codex.answers(*SCRIPTED.get(name, ["ok"]))
    started = time.monotonic()
    done = tfx.text(*RUNS[name], timeout=1800)
    print(
        f"\n== {name}: exit {done.returncode}, {time.monotonic() - started:.0f} s\n{done.stderr}{done.stdout}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="the llama-server program")
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("runs", nargs="*", help=f"some of: {', '.join(RUNS)}")
    parser.add_argument("--enforce", action="store_true", help="force answers into the JSON that was asked for")
    args = parser.parse_args()
    with toolbox() as tools, Models() as models, Home(tools, models.url, clis=["codex"]) as home:
        home.commit(CALCULATOR)
        tfx = Tfx(home)
        tfx.configure(LANE + ALL_LOCAL)
        relay = enforcing if args.enforce else contextlib.nullcontext
        with serving(args.server, args.model.resolve(), home) as server, relay(server) as url:
            home.write(".codex/local.config.toml", PROFILE.format(url=url))
            home.write(".codex/local.md", INSTRUCTIONS)
            for name in args.runs or RUNS:
                show(name, tfx, models)


if __name__ == "__main__":
    main()
