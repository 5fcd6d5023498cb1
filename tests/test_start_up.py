"""What keeps the start and the end of `tfx` short."""

import subprocess
import sys

from rig.home import PROJECT

POINT = """
import sys
from launcher import dataclass_cache
dataclass_cache.install(sys.argv[1])
import dataclasses
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(args))
point = dataclasses.make_dataclass("Point", [(sys.argv[2], int, int(sys.argv[3]))], frozen=True)()
print(point, bool(compiled))
"""
IMPORTING = """
import sys
from launcher import dataclass_cache
dataclass_cache.install(sys.argv[1])
sys.addaudithook(lambda event, args: event == "open" and sys.argv[1] in str(args[0]) and print(args[0]))
for module in sys.argv[2:]:
    __import__(module)
"""
LEAVING = """
import atexit, sys, threading, time, types
from launcher import start

def main():
    atexit.register(print, "handler", end="")
    threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
    sys.exit(3)

sys.modules["tfx_plugin.cli.main"] = types.SimpleNamespace(main=main)
start.run("")
"""


def python(program, *args):
    return subprocess.run([sys.executable, "-c", program, *args], cwd=PROJECT, capture_output=True, text=True)


def test_a_dataclass_is_compiled_once_and_again_when_it_or_the_cache_changes(tmp_path):
    def point(field, default, cache=tmp_path / "cache"):
        done = python(POINT, cache, field, default)
        assert not done.stderr
        return done.stdout.strip()

    assert [point("x", "1"), point("x", "2"), point("y", "3")] == [
        "Point(x=1) True",
        "Point(x=2) False",
        "Point(y=3) True",
    ]
    [saved] = tmp_path.iterdir()
    assert b"self.y" in saved.read_bytes() and b"self.x" not in saved.read_bytes()
    saved.write_bytes(saved.read_bytes()[:100])
    assert point("x", "1") == point("x", "1", tmp_path / "missing/cache") == "Point(x=1) True"


def test_a_command_reads_the_cached_methods_of_no_module_that_it_does_not_import(tmp_path):
    def files_opened(modules):
        return python(IMPORTING, tmp_path / "cache", *modules).stdout

    both = ("tfx_plugin.config.settings", "tfx_plugin.checks.reports")
    assert all(f"cache.{module}" in files_opened(both) for module in both)
    assert both[1] not in files_opened(both[:1])
    assert all((tmp_path / f"cache.{module}").exists() for module in both)


def test_threads_exit_handlers_output_and_the_exit_code_outlast_the_quick_exit():
    done = python(LEAVING)
    assert (done.returncode, done.stdout, done.stderr) == (3, "thread\nhandler", "")


def test_a_quick_run_loads_no_slow_library_before_its_worker_starts():
    done = python("import sys, tfx_plugin.cli.auto, tfx_plugin.flows.quick; print(*sys.modules)")
    loaded = set(done.stdout.split())
    assert "sqlite3" in loaded
    assert not loaded & {"asyncio", "filelock", "jinja2", "jsonschema", "psutil", "rich", "tomlkit"}
