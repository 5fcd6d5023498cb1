"""Installs the development tools, then becomes the command that needs them. scripts/dev starts it.

The tools live outside the checkout, because installing the plugin from a folder copies ignored files too.
Nothing in them refers to a checkout, so clones share them.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from launcher import environment, failure
from launcher.environment import say
from tfx_plugin.state import locks
from tfx_plugin.state.errors import Misuse, TfxError

PROJECT = Path(__file__).resolve().parents[1]
RUNTIME_LOCK = PROJECT / "requirements/runtime.txt"
DEV_LOCK = PROJECT / "requirements/dev.txt"
CLIS_LOCK = PROJECT / "tests/clis/package-lock.json"
RUNNERS_LOCK = PROJECT / "tests/runners/package-lock.json"
TEMPORAL = "temporalio-cli=1.7.0"
GO = "go-nocgo=1.26.3"
ACTIONLINT = "actionlint=1.7.12"

# Each program, and the Debian package that has it.
BASICS = {"git": "git"}
NODE = {"node": "nodejs", "npm": "npm"}
TERMINAL = {"tmux": "tmux"}
# Without one of these, Temporal, Go or actionlint, only the tests that need it are skipped.
PEERS = {
    "gh": "gh",
    "ssh": "openssh-client",
    "/usr/sbin/sshd": "openssh-server",
    "chromium": "chromium",
    "cargo": "cargo",
    "make": "make",
}
SANDBOX = {"bwrap": "bubblewrap", "socat": "socat"} if sys.platform == "linux" else {}


@dataclass(frozen=True)
class Part:
    """A folder of tools. Its stamp lists what it `provides`, so a full install also serves the demo."""

    name: str
    provides: frozenset[str]
    install: Callable[[Path, BinaryIO], None]
    proof: str = "."

    def is_installed(self, tools: Path) -> bool:
        stamp = tools / self.name / "stamp"
        whole = stamp.exists() and (tools / self.name / self.proof).exists()
        return whole and self.provides <= set(stamp.read_text().split())

    def reinstall(self, tools: Path, lock: BinaryIO) -> None:
        stamp = tools / self.name / "stamp"
        stamp.unlink(missing_ok=True)
        self.install(tools / self.name, lock)
        stamp.write_text("\n".join(self.provides))


def venv(requirements: Path) -> Part:
    def install(folder: Path, lock: BinaryIO) -> None:
        environment.build(folder, requirements, lock)

    return Part("venv", digests(RUNTIME_LOCK, requirements), install, proof="bin/python")


def wheelhouse() -> Part:
    """The runtime requirements as files, so that the tests of installing need no network."""

    def install(folder: Path, _: BinaryIO) -> None:
        say("downloading the runtime requirements for the installation tests")
        shutil.rmtree(folder, ignore_errors=True)
        pip = (folder.parent / "bin/python", "-I", "-m", "pip", "--disable-pip-version-check", "--quiet")
        run(*pip, "download", "--require-hashes", "--requirement", RUNTIME_LOCK, "--dest", folder)

    # Wheels suit one version of Python, so they go when its environment does.
    return Part("venv/wheelhouse", digests(RUNTIME_LOCK), install)


def clis(*, codex_only: bool) -> Part:
    def install(folder: Path, _: BinaryIO) -> None:
        require_node(16 if codex_only else 20)
        say(f"installing {'Codex' if codex_only else 'Codex, Claude Code and Gemini CLI'} in {folder} (once)")
        # The other install scripts compile optional add-ons of Gemini, one of which opens the keychain.
        npm_ci(CLIS_LOCK, folder, "--omit=dev" if codex_only else "--include=dev")
        if not codex_only:
            run("node", "install.cjs", cwd=folder / "node_modules/@anthropic-ai/claude-code")

    provides = digests(CLIS_LOCK) | ({"codex"} if codex_only else {"codex", "claude", "gemini"})
    return Part("clis", provides, install, proof="node_modules/.bin/codex")


def runners() -> Part:
    def install(folder: Path, _: BinaryIO) -> None:
        say(f"installing Jest, Vitest and Mocha in {folder} (once)")
        npm_ci(RUNNERS_LOCK, folder)

    return Part("runners", digests(RUNNERS_LOCK), install, proof="node_modules/.bin/jest")


def rust() -> Part:
    """Links to the toolchain's own programs: rustup's proxies do not work in a throwaway home."""

    def install(folder: Path, _: BinaryIO) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "bin").mkdir(parents=True)
        sysroot = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True).stdout.strip()
        for name in ("cargo", "rustc", "rustdoc"):
            (folder / "bin" / name).symlink_to(Path(sysroot, "bin", name))

    # With no proof, a rustup that has no toolchain only skips tests, instead of being installed for ever.
    return Part("rust", frozenset({"cargo"}), install)


def from_conda(name: str, package: str) -> Part:
    def install(folder: Path, _: BinaryIO) -> None:
        say(f"installing {package} in {folder} (once)")
        shutil.rmtree(folder, ignore_errors=True)
        where = ("--root-prefix", folder.with_name("mamba"), "--prefix", folder)
        run("micromamba", "create", "--quiet", "--yes", *where, "--channel", "conda-forge", package)

    return Part(name, frozenset({package}), install, proof=f"bin/{name}")


def needs(work: str) -> tuple[dict[str, str], list[Part]]:
    match work:
        case "tools":
            return BASICS, [venv(DEV_LOCK)]
        case "demo":
            return BASICS | NODE, [venv(RUNTIME_LOCK), clis(codex_only=True)]
        case "tests":
            peers = PEERS if os.geteuid() == 0 and shutil.which("apt-get") else {}
            parts = [venv(DEV_LOCK), wheelhouse(), clis(codex_only=False), runners()]
            if shutil.which("micromamba"):
                parts += [from_conda("temporal", TEMPORAL), from_conda("go", GO), from_conda("actionlint", ACTIONLINT)]
            if peers or shutil.which("cargo"):
                parts.append(rust())
            return BASICS | NODE | TERMINAL | SANDBOX | peers, parts
    raise Misuse(f"unknown kind of work: {work}", fix="name tools, demo or tests")


def digests(*files: Path) -> frozenset[str]:
    return frozenset(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)


def run(*argv: str | Path, cwd: Path | None = None) -> None:
    if subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        raise TfxError(f"`{' '.join(map(str, argv))}` failed", fix="see its output above, then run this again")


def npm_ci(lock: Path, folder: Path, *options: str) -> None:
    folder.mkdir(exist_ok=True)
    for file in (lock, lock.with_name("package.json")):
        shutil.copyfile(file, folder / file.name)
    run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", *options, cwd=folder)


def require_programs(programs: dict[str, str]) -> None:
    missing = [package for program, package in programs.items() if not shutil.which(program)]
    if not missing:
        return
    names = " ".join(missing)
    if not shutil.which("apt-get"):
        raise TfxError(f"missing programs: {names}", fix="install them with your package manager")
    if os.geteuid() != 0:
        raise TfxError(f"missing programs: {names}", fix=f"run: sudo apt-get install {names}")
    say(f"installing {names} with apt")
    run("apt-get", "update", "-qq")
    run(
        "env",
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "install",
        "-qqy",
        "--no-install-recommends",
        *missing,
    )


def require_node(major: int) -> None:
    if subprocess.run(["node", "-e", f"process.exit(+(parseInt(process.versions.node) < {major}))"]).returncode:
        raise TfxError(f"the CLIs need Node.js {major} or newer", fix="install it, and put it first on PATH")


def provide(tools: Path, parts: Sequence[Part]) -> BinaryIO:
    """Return a shared lock on the installed parts, which keeps other clones from replacing them in use."""
    tools.mkdir(parents=True, exist_ok=True)
    path = str(tools / "lock")
    while True:
        in_use = locks.hold(path, shared=True)
        if all(part.is_installed(tools) for part in parts):
            return in_use
        in_use.close()
        if (lock := locks.try_hold(path)) is None:
            say(f"waiting for another command that uses {tools}; TRIFLUX_DEV_DIR chooses another folder")
            lock = locks.hold(path)
        with lock:
            for part in parts:
                if not part.is_installed(tools):
                    part.reinstall(tools, lock)


def tools_dir() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TRIFLUX_DEV_DIR") or cache / "triflux-dev").resolve()


def main(arguments: Sequence[str]) -> None:
    if len(arguments) < 2:
        raise Misuse("nothing to run", fix="run: scripts/dev tools|demo|tests COMMAND...")
    work, *command = arguments
    programs, parts = needs(work)
    require_programs(programs)
    tools = tools_dir()
    try:
        in_use = provide(tools, parts)
    except OSError as error:
        raise TfxError(f"cannot set up {tools}: {error}", fix="set TRIFLUX_DEV_DIR to a writable folder") from error
    os.set_inheritable(in_use.fileno(), True)
    os.environ["PATH"] = f"{tools}/venv/bin:{os.environ['PATH']}"
    if not shutil.which(command[0]):
        raise Misuse(f"no such command: {command[0]}", fix=f"see {tools}/venv/bin for the tools")
    os.execvp(command[0], command)


if __name__ == "__main__":
    with failure.reported():
        main(sys.argv[1:])
