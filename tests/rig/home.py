"""A throwaway user: a home, a repository and an environment built from nothing."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PROJECT = Path(__file__).resolve().parents[2]
# scripts/test installs the pinned CLIs beside the virtual environment.
PINNED_CLIS = Path(sys.prefix).parent / "clis" / "node_modules" / ".bin"
# Not the system temp folder: Codex refuses a home there, and its sandbox lets workers write there.
SCRATCH = "/var/tmp"
CLI_NAMES = ("codex", "claude", "gemini")
ANTHROPIC_KEY = "made-up-anthropic-key-0123456789"


@contextlib.contextmanager
def toolbox():
    """A folder for PATH with the system's programs, less any AI CLI that the machine's owner installed."""
    with tempfile.TemporaryDirectory(prefix="tfx-tools-", dir=SCRATCH) as folder:
        programs = {path.name: path for place in ("/bin", "/usr/bin") for path in Path(place).iterdir()}
        programs |= {name: found for name in ("node", "git", "tmux") if (found := shutil.which(name))}
        programs["python3"] = Path(sys.executable).resolve()
        for name in programs.keys() - {*CLI_NAMES, "agy", "tfx", "uv"}:
            Path(folder, name).symlink_to(programs[name])
        yield Path(folder)


def until(condition, seconds=60):
    """Wait for `condition` to return something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


class Home:
    def __init__(self, tools, model_url, clis=CLI_NAMES):
        self.root = Path(tempfile.mkdtemp(prefix="tfx-", dir=SCRATCH)).resolve()
        self.path, self.repo, self.bin = self.root / "home", self.root / "repo", self.root / "bin"
        for name in ("home", "repo", "bin", "tmp", "run"):
            (self.root / name).mkdir(mode=0o700)
        self.state = self.path / ".local/state/triflux"
        self.env = {
            "HOME": str(self.path),
            "PATH": f"{self.bin}:{tools}",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/bash",
            "TMPDIR": str(self.root / "tmp"),
            "CLAUDE_CODE_TMPDIR": str(self.root / "tmp"),
            "XDG_RUNTIME_DIR": str(self.root / "run"),
            "TMUX_TMPDIR": str(self.root / "run"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "TFX_PYTHON": sys.executable,
            "HTTPS_PROXY": model_url,
            "NO_PROXY": "127.0.0.1",
            "MOCK_KEY": "made-up",
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": ANTHROPIC_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": "made-up",
        }
        for name in clis:
            assert (PINNED_CLIS / name).exists(), f"{name} is not installed: run scripts/test"
            (self.bin / name).symlink_to(PINNED_CLIS / name)
        self._configure_clis(model_url)
        self.git("init", "--quiet", "--initial-branch=main")

    def _configure_clis(self, model_url):
        self.write(".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        self.write(
            ".codex/config.toml",
            'model_provider = "mock"\nanalytics.enabled = false\n[model_providers.mock]\nname = "mock"\n'
            f'base_url = "{model_url}/v1"\nenv_key = "MOCK_KEY"\nwire_api = "responses"\n'
            "request_max_retries = 0\nstream_max_retries = 0\n",
        )
        gemini = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"maxAttempts": 1},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write(".gemini/settings.json", json.dumps(gemini))
        claude = {
            "hasCompletedOnboarding": True,
            "theme": "dark",
            "customApiKeyResponses": {"approved": [ANTHROPIC_KEY[-20:]], "rejected": []},
            "projects": {str(self.repo): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", json.dumps(claude))

    def write(self, name, content):
        """Write a file; a relative name is under the home folder."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def commit(self, files):
        for name, content in files.items():
            self.write(self.repo / name, content)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "work")

    def uninstall(self, *names):
        for name in names:
            (self.bin / name).unlink(missing_ok=True)

    def stand_in(self, name, source):
        """Put a Python script on PATH, for a CLI that cannot be had or a fault that the real one cannot show."""
        self.uninstall(name)
        self.write(self.bin / name, f"#!{sys.executable} -I\n{source}").chmod(0o755)

    def run(self, *argv, stdin="", cwd=None, env=None, timeout=120):
        """Run a command as this user. Bytes for `stdin` give bytes back."""
        return subprocess.run(
            [str(word) for word in argv],
            input=stdin,
            cwd=cwd or self.repo,
            env=self.env | (env or {}),
            capture_output=True,
            text=isinstance(stdin, str),
            timeout=timeout,
            check=False,
        )

    def git(self, *args, cwd=None):
        done = self.run("git", *args, cwd=cwd)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def processes(self):
        """The living processes of this throwaway user, known by a variable that names its root."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TMUX_TMPDIR") == self.env["TMUX_TMPDIR"]:
                    found.append(process)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        shutil.rmtree(self.root, ignore_errors=True)
