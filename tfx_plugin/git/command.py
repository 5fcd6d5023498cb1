"""Running git, and finding the repository that a folder is in."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tfx_plugin.git.runner import REPOSITORY_VARIABLES as REPOSITORY_VARIABLES
from tfx_plugin.git.runner import GitFailed as GitFailed
from tfx_plugin.git.runner import git_failure, start_git

# Left out only where git does not track them.
TOOL_CACHES = frozenset({
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".venv",
    ".coverage", "node_modules", ".eslintcache", ".parcel-cache", ".turbo", ".DS_Store",
})  # fmt: skip


def git(
    folder: Path,
    *args: str,
    stdin: IO[bytes] | None = None,
    index: Path | None = None,
    objects: Path | None = None,
    ok: Container[int] = (0,),
    seconds: float | None = None,
    hooks: bool = False,
) -> bytes:
    """`index` and `objects` stand in for the repository's own; `ok` has the exit codes that are answers, not failures.

    After `seconds`, git is stopped and `subprocess.TimeoutExpired` is raised. The user's hooks run only with `hooks`.
    """
    with _running(folder, args, stdin, index, ok, objects, hooks) as process:
        try:
            return process.communicate(timeout=seconds)[0] or b""
        except subprocess.TimeoutExpired:
            _stop(process.pid)
            raise


def feed_git(folder: Path, data: bytes, *args: str, index: Path | None = None, objects: Path | None = None) -> bytes:
    with tempfile.TemporaryFile() as stdin:
        stdin.write(data)
        stdin.seek(0)
        return git(folder, *args, stdin=stdin, index=index, objects=objects)


def stream_git(folder: Path, *args: str, out: IO[bytes]) -> None:
    with _running(folder, args) as process:
        assert process.stdout
        shutil.copyfileobj(process.stdout, out)


@contextmanager
def scratch_repository() -> Iterator[Path]:
    """An empty bare repository, for work that must not touch the user's."""
    with tempfile.TemporaryDirectory(prefix="tfx-git-") as name:
        git(Path(name), "init", "--quiet", "--bare", "--template=")
        yield Path(name)


@contextmanager
def _running(
    folder: Path,
    args: Sequence[str],
    stdin: IO[bytes] | None = None,
    index: Path | None = None,
    ok: Container[int] = (0,),
    objects: Path | None = None,
    hooks: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as errors:
        with start_git(
            folder, args, stdin=stdin or subprocess.DEVNULL, stderr=errors, index=index, objects=objects, hooks=hooks
        ) as process:
            yield process
        if process.returncode not in ok:
            errors.seek(0)
            raise git_failure(folder, errors.read())


def _stop(pid: int) -> None:
    """With its children, as ssh or a remote helper would outlive it."""
    import psutil

    parent = psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.Error):
            process.terminate()


def find_root(cwd: Path) -> Path:
    """The top of the working tree around `cwd`, or `cwd` itself outside git."""
    cwd = cwd.resolve()
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    # A repository of dotfiles in the home folder is not the project of every folder below it.
    stops = {Path.home().resolve(), *(Path(name).resolve() for name in ceilings if os.path.isabs(name))}
    for folder in (cwd, *cwd.parents):
        if is_repository(folder):
            return folder
        if folder.parent in stops:
            break
    return cwd


def is_repository(folder: Path) -> bool:
    """Whether `folder` is the top of a working tree. In a submodule or linked worktree, .git is a file."""
    dot_git = folder / ".git"
    return os.path.isfile(dot_git) or os.path.lexists(dot_git / "HEAD")


def git_dir_of(top: Path) -> Path:
    """Found without starting git. A worker can change it in a worktree of its own."""
    dot_git = top / ".git"
    with suppress(OSError):
        if dot_git.is_file() and (pointer := os.fsdecode(dot_git.read_bytes())).startswith("gitdir: "):
            return (top / pointer.removeprefix("gitdir: ").rstrip("\r\n")).resolve()
    return dot_git


def main_checkout(top: Path) -> Path:
    """The checkout that `top` is a worktree of, or else `top`."""
    own = git_dir_of(top)
    return own.parents[2] if own.match(".git/worktrees/*") else top


def git_config(root: Path, *query: str) -> str:
    return as_text(git(root, "config", *query, ok=(0, 1)))


def hooks_folder(root: Path) -> Path:
    # The last value is our own, which switches hooks off.
    configured = git_config(root, "--type=path", "--get-all", "core.hooksPath").splitlines()[:-1]
    folder = configured[-1] if configured else f"{as_text(git(root, 'rev-parse', '--git-common-dir'))}/hooks"
    return Path(os.path.normpath(root / folder))


def as_text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def split_paths(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str | Path]) -> bytes:
    """The reverse of `split_paths`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


DEPENDENCY_FOLDERS = frozenset({
    "node_modules", "bower_components", "jspm_packages", ".yarn", ".pnpm-store", "vendor", "Pods", ".venv", ".tox",
    ".nox", ".eggs", "__pypackages__", ".pixi", ".terraform",
})  # fmt: skip
BUILD_FOLDERS = frozenset({
    "target", "dist", "build", "_build", ".build", ".next", ".nuxt", ".output", ".svelte-kit", ".angular", ".gradle",
    ".dart_tool", ".zig-cache", ".turbo", ".parcel-cache", ".vite", "coverage", "htmlcov", ".nyc_output",
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis",
})  # fmt: skip


def is_dependency_folder(path: Path) -> bool:
    """Whether a folder that git ignores holds what a package manager installed."""
    return (
        path.name in DEPENDENCY_FOLDERS
        or any(os.path.exists(path / marker) for marker in ("pyvenv.cfg", "conda-meta"))
        or (path.name == "deps" and os.path.exists(path.parent / "mix.exs"))
    )


def is_build_folder(path: Path) -> bool:
    """Whether a folder that git ignores holds what a build or a test run makes again."""
    return path.name in BUILD_FOLDERS or os.path.isfile(path / "CACHEDIR.TAG")


def installed_packages_among(root: Path, names: Iterable[str]) -> tuple[str, ...]:
    """The node_modules folders, above these untracked files, that were installed. One among the tests is test data."""
    parents = {name.partition("/node_modules/")[0] for name in names if "/node_modules/" in name}
    return tuple(
        f"{parent}/node_modules/"
        for parent in parents
        if (root / parent / "package.json").exists()
        and not re.search(r"(?i)(^|/)_*(test|spec|fixture)s?_*(/|$)", parent)
    )


def list_ignored(folder: Path, *git_options: str, also: Sequence[str] = ()) -> list[str]:
    """The files and folders that a rule matches, or an --exclude in `also`. A folder's name ends in a slash."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard", *also)
    names = split_paths(git(folder, *git_options, *listing))
    # Git also names a folder that merely holds nothing but ignored files, where a new file would count.
    # It lists the files of such a folder too, and never those of a folder that a rule ignores.
    return sorted(set(names).difference(*map(folders_above, names)))


def folders_above(path: str) -> Iterator[str]:
    """`a/` and `a/b/`, for `a/b/c` or `a/b/c/`."""
    end = 0
    while end := path.find("/", end, -1) + 1:
        yield path[:end]


def cache_patterns() -> list[str]:
    """TOOL_CACHES for git's --exclude. For a node_modules below the top, see `installed_packages_among`."""
    return [f"--exclude={'/' * (name == 'node_modules')}{name}" for name in TOOL_CACHES]
