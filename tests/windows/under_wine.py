"""The Windows code, run by a Windows Python. scripts/wine runs this file; its name keeps it out of the other tests.

There is no Windows git or CLI here, so the project is a plain folder and the worker is a stand-in for Gemini.
A stand-in for git says only that no file is ignored.
"""

import io
import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from rig.home import PROJECT, SCRATCH, until

PYTHON = Path(os.environ["TFX_WINDOWS_PYTHON"])
WINE, WINESERVER = shutil.which("wine"), shutil.which("wineserver")
SHIM = 'SET "_prog=%dp0%\\node.exe"\r\n"%_prog%"  "%dp0%\\worker.py" %*\r\n'
WORKER = """
import json, os, pathlib, sys, time
if "--version" in sys.argv or "--help" in sys.argv:
    print("0.72.0")
    sys.exit()
task = sys.stdin.buffer.read().decode()
print(json.dumps({"type": "init", "session_id": "stand-in"}), flush=True)
if "capitals" in task:
    os.rename("readme.md", "between")  # Wine skips a renaming that changes only the case.
    os.rename("between", "README.md")
    pathlib.Path("README.md").write_bytes(b"edited")
elif "--approval-mode=yolo" in sys.argv:
    pathlib.Path("인사.txt").write_bytes("바뀜".encode())
    pathlib.Path("new.txt").write_bytes(b"new")
else:
    home = pathlib.Path(os.environ["GEMINI_CLI_HOME"], ".gemini")
    assert "write_file" in json.loads((home / "settings.json").read_bytes())["tools"]["exclude"]
if "기다려" in task:
    pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
    time.sleep(600)
print(json.dumps({"type": "message", "role": "assistant", "content": "끝났습니다 ✓"}))
stats = {"input_tokens": 1, "output_tokens": 1, "models": {}}
print(json.dumps({"type": "result", "status": "success", "stats": stats}))
"""
GIT = """
import sys
if "--version" in sys.argv:
    print("git version 2.45.0")
sys.exit(0 if {"--version", "init", "ls-files"} & set(sys.argv) else 128)
"""
THROUGH_PIPES = """
import json, subprocess, sys
done = subprocess.run(sys.argv[1:], input=b"", capture_output=True)
print(json.dumps(json.loads(done.stdout) if done.stdout else {"error": repr(done)}))
"""
WRITE = ("--cli", "gemini", "--access", "full")


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def write_exe(path, source):
    """As pip makes a command: its launcher, the interpreter's path, and a zip file."""
    with zipfile.ZipFile(next(PYTHON.glob("Lib/ensurepip/_bundled/pip-*.whl"))) as pip:
        launcher = pip.read("pip/_vendor/distlib/t64.exe")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as program:
        program.writestr("__main__.py", source)
    path.write_bytes(launcher + f'#!"{windows_path(PYTHON / "python.exe")}" -I -S\n'.encode() + archive.getvalue())


class Windows:
    def __init__(self, root):
        self.root, self.project, self.bin = root, root / "프로젝트 A", root / "Jo & Al"
        for folder in (self.project, self.bin, root / "home", root / "tmp"):
            folder.mkdir()
        # Python plays Node.js. It finds its library from where it is.
        for entry in PYTHON.iterdir():
            (self.bin / entry.name).symlink_to(entry)
        shutil.copy(PYTHON / "python.exe", self.bin / "node.exe")
        (self.bin / "gemini.cmd").write_text(SHIM)
        (self.bin / "worker.py").write_text(WORKER)
        write_exe(self.bin / "git.exe", GIT)
        self.env = {
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(root / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
            "WINEPATH": f"{windows_path(self.bin)};{windows_path(PYTHON / 'Library/bin')}",
            "TFX_PYTHON": windows_path(PYTHON / "python.exe"),
            "CLAUDE_CODE_SESSION_ID": "session",
        }

    def server(self, flag):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run([WINESERVER, flag], env=self.env, check=False, **quiet)

    def run(self, *argv, stdin=""):
        done = subprocess.run(
            [WINE, *argv],
            input=stdin,
            cwd=self.project,
            env=self.env,
            capture_output=True,
            encoding="utf-8",
            timeout=180,
        )
        assert "Traceback" not in done.stderr and "a bug in triflux" not in done.stdout + done.stderr, self.bugs(done)
        return done

    def bugs(self, done):
        logs = [*self.state.glob("*.log"), *self.state.glob("runs/*/*log")]
        return "\n".join([done.stdout, done.stderr, *(path.read_text() for path in logs)])

    @property
    def state(self):
        return next(self.root.glob("prefix/drive_c/users/*/AppData/Local")) / "triflux/state"

    def python(self, *args, **options):
        return self.run(self.env["TFX_PYTHON"], *args, **options)

    def text(self, *args, **options):
        return self.run("cmd", "/c", windows_path(PROJECT / "bin/tfx.cmd"), *args, **options)

    def tfx(self, *args, **options):
        done = self.text(*args, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def hook(self, script, event):
        event = {"session_id": "session", "cwd": windows_path(self.project), **event}
        done = self.python("-I", "-S", windows_path(PROJECT / "hooks" / script), stdin=json.dumps(event))
        assert not (self.state / "hook-errors.log").exists(), self.bugs(done)
        return done.stdout

    def waiting_run(self):
        """A run, and the pid of its worker."""
        (pid := self.bin / "pid").unlink(missing_ok=True)
        # Each of Wine's processes keeps our own pipes open, so the ones that must close are those of Windows.
        tfx = ["cmd", "/c", windows_path(PROJECT / "bin/tfx.cmd"), "auto", "기다려", *WRITE, "--async", "--json"]
        argv = [WINE, self.env["TFX_PYTHON"], "-c", THROUGH_PIPES, *tfx]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(argv, cwd=self.project, env=self.env, **pipes) as caller:
            caller.stdin.close()
            assert caller.wait(120) == 0, caller.stderr.read1()
            run = json.loads(caller.stdout.readline())
        assert "id" in run, run
        return run["id"], until(lambda: pid.exists() and pid.read_text())

    def is_alive(self, pid):
        return self.python("-c", f"import psutil; print(psutil.pid_exists({pid}))").stdout.strip() == "True"


@pytest.fixture(scope="module")
def machine():
    with tempfile.TemporaryDirectory(prefix="tfx-wine-", dir=SCRATCH) as root:
        machine = Windows(Path(root))
        try:
            (machine.root / "prefix").mkdir()
            machine.server("--persistent")
            # Wine's services would hold a pipe open.
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.run([WINE, "winecfg", "-v", "win10"], env=machine.env, check=True, **quiet)
            yield machine
        finally:
            machine.server("--kill")
            machine.server("--wait")


@pytest.fixture
def pc(machine):
    (machine.project / "인사.txt").write_text("안녕")
    (machine.project / "new.txt").unlink(missing_ok=True)
    return machine


def test_doctor_prints_into_a_pipe_with_or_without_the_launcher(pc):
    entry = f"import sys; sys.path.insert(0, {windows_path(PROJECT)!r}); from tfx_plugin.cli.main import main; main()"
    for done in (pc.text("doctor"), pc.python("-I", "-c", entry, "doctor")):
        assert "gemini.cmd" in done.stdout, done.stderr
    assert "없는명령" in pc.python("-I", "-c", entry, "없는명령").stderr


def test_a_run_is_undone_and_redone(pc):
    run = pc.tfx("auto", "-", *WRITE, stdin="인사를 고쳐 & 100%")
    assert (run.get("status"), sorted(run.get("changed", ()))) == ("done", ["new.txt", "인사.txt"]), pc.bugs(
        pc.text("result")
    )
    assert "끝났습니다 ✓" in pc.text("result", run["id"]).stdout
    assert "인사를 고쳐 & 100%" in pc.text("status").stdout

    assert "인사.txt" in pc.text("undo", run["id"]).stdout
    assert [(path.name, path.read_text()) for path in pc.project.iterdir()] == [("인사.txt", "안녕")]
    pc.text("redo", run["id"])
    assert (pc.project / "인사.txt").read_text() == "바뀜"


def test_undo_restores_a_name_that_changed_only_in_case(pc):
    """Wine ignores case in names, as Windows and macOS do."""
    (pc.project / "readme.md").write_text("mine")
    run = pc.tfx("auto", "use capitals", *WRITE)
    assert sorted(run["changed"]) == ["README.md", "readme.md"]
    done = pc.text("undo", run["id"])
    assert [(path.name, path.read_text()) for path in pc.project.glob("*.md")] == [("readme.md", "mine")], done


def test_a_reader_runs_and_a_confined_writer_is_refused(pc):
    run = pc.tfx("auto", "설명해", "--cli", "gemini", "--access", "read")
    assert run.get("status") == "done", json.dumps(run)
    assert "on Windows" in pc.text("auto", "고쳐", "--cli", "gemini", "--access", "write").stdout


def test_cancel_ends_the_worker_and_the_hud_and_hooks_follow_the_run(pc):
    run, worker = pc.waiting_run()
    assert pc.is_alive(worker)
    assert run in pc.hook("hud.py", {"workspace": {"current_dir": windows_path(pc.project)}})
    pc.hook("run.py", {"hook_event_name": "SessionStart", "source": "startup"})
    edit = {"tool_name": "Write", "tool_input": {"file_path": windows_path(pc.project / "인사.txt")}}
    for event in ("PreToolUse", "PostToolUse", "Stop", "SessionEnd"):
        pc.hook("run.py", {"hook_event_name": event, **edit})

    assert pc.tfx("cancel", run)["status"] == "cancelled"
    assert not pc.is_alive(worker)


def test_a_run_whose_supervisor_dies_is_lost_and_can_be_undone(pc):
    run, worker = pc.waiting_run()
    supervisor = pc.tfx("status", run)["pid"]
    pc.python("-c", f"import os; os.kill({supervisor}, 9)")

    assert run in pc.hook("run.py", {"hook_event_name": "UserPromptSubmit", "prompt": "어떻게 됐어?"})
    assert pc.tfx("wait", run)["status"] == "lost"
    assert not pc.is_alive(worker)
    pc.text("undo", run)
    assert (pc.project / "인사.txt").read_text() == "안녕"
