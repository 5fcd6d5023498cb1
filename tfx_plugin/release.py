"""Releasing triflux itself. A release is tested and built in its own worktree, so a failure changes nothing."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.git.command import as_text, find_root, git, is_repository, split_paths
from tfx_plugin.runs import process
from tfx_plugin.state import paths, programs
from tfx_plugin.state.errors import Misuse, TfxError

_PACKAGE = "tfx_plugin/__init__.py"
_PLUGIN = ".claude-plugin/plugin.json"
_CHANGELOG = "CHANGELOG.md"
_NUMBER = r"(?:0|[1-9][0-9]{0,5})(?:\.(?:0|[1-9][0-9]{0,5})){2}"
_VERSION = re.compile(rf'(?:(?<=__version__ = ")|(?<="version": ")){_NUMBER}(?=")')
_PARTS = ("major", "minor", "patch")

TESTS = ".ci/run"
_BUILD = "scripts/dev tools hatchling build --directory"


@dataclass(frozen=True)
class Release:
    root: Path
    branch: str
    commit: str
    version: str
    notes: str
    edits: dict[str, str]
    """The new text of each file that changes."""

    @property
    def tag(self) -> str:
        return f"v{self.version}"


def plan(cwd: Path, wanted: str | None) -> Release:
    root = find_root(cwd)
    if not (is_repository(root) and all((root / name).is_file() for name in (_PACKAGE, _PLUGIN))):
        raise Misuse("`tfx ship` releases triflux itself, and this is not its checkout", fix="change to that checkout")
    branch, commit = position(root)
    names = [_PACKAGE, *split_paths(git(root, "ls-files", "-z", f"*{_PLUGIN}"))]
    texts = {name: read_text(root / name) or "" for name in (*names, _CHANGELOG)}
    versions = {name: _version_in(name, texts[name]) for name in names}
    version = _next_version(versions[_PACKAGE], wanted, _ask(root, "tag", "--list").split())
    changelog, notes = _with_entry(texts[_CHANGELOG], version, _subjects(root))
    new = {name: _VERSION.sub(version, texts[name], count=1) for name in names} | {_CHANGELOG: changelog}
    edits = {name: text for name, text in new.items() if text != texts[name]}
    return Release(root, branch, commit, version, notes, edits)


def position(root: Path) -> tuple[str, str]:
    """The checkout's branch and commit. It must have no uncommitted changes."""
    if _ask(root, "status", "--porcelain", "--untracked-files=normal"):
        raise Misuse("the checkout has uncommitted work, which a release would lack", fix="commit or stash it")
    if not (branch := _ask(root, "branch", "--show-current")):
        raise Misuse("the checkout is not on a branch", fix="switch to the branch to release")
    return branch, _ask(root, "rev-parse", "HEAD")


def _version_in(name: str, text: str) -> str:
    if not (found := _VERSION.search(text)):
        raise Misuse(f"{name} has no version of the form X.Y.Z", fix="add a version to that file")
    return found[0]


def _next_version(present: str, wanted: str | None, tags: list[str]) -> str:
    version = (wanted or ("patch" if f"v{present}" in tags else present)).lower().removeprefix("v")
    if version in _PARTS:
        numbers, place = _numbers(present), _PARTS.index(version)
        version = ".".join(map(str, [*numbers[:place], numbers[place] + 1, 0, 0][:3]))
    if not re.fullmatch(_NUMBER, version):
        raise Misuse(f"'{wanted}' is not a version", fix="give X.Y.Z, major, minor or patch")
    if f"v{version}" in tags or _numbers(version) < _numbers(present):
        raise Misuse(f"{version} is released already, or is older than {present}", fix="give a later version")
    return version


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _subjects(root: Path) -> str:
    """A list of the commits that no release has."""
    return _ask(root, "log", "--no-merges", "--reverse", "--format=- %s", "HEAD", "--not", "--tags=v[0-9]*")


def _with_entry(changelog: str, version: str, subjects: str) -> tuple[str, str]:
    """The changelog and the release's notes: those written under its version or Unreleased, else `subjects`."""
    if not subjects:
        raise Misuse("nothing was committed since the last release", fix="there is nothing to ship")
    title, *entries = re.split(r"^(?=## )", changelog.replace("\r\n", "\n"), flags=re.MULTILINE)
    heading = re.compile(rf"## +\[?(unreleased|v?{re.escape(version)})\]?(\s|$)", re.IGNORECASE)
    written = "\n\n".join(entry.partition("\n")[2].strip() for entry in entries if heading.match(entry)).strip()
    notes = written or subjects
    parts = [title, f"## {version}\n\n{notes}", *(entry for entry in entries if not heading.match(entry))]
    return "\n\n".join(part.strip() for part in parts).lstrip() + "\n", notes


def _ask(root: Path, *args: str) -> str:
    return as_text(git(root, *args)).strip()


def ship(release: Release, say: Callable[[str], None]) -> list[str]:
    """Test, build, commit and tag the release, and return the paths of what was built."""
    folder = Path(paths.private_state_dir("releases", release.tag))
    dist = folder / "dist"
    shutil.rmtree(dist, ignore_errors=True)
    with _worktree(release, folder) as tree:
        for name, text in release.edits.items():
            (tree / name).write_text(text, encoding="utf-8", newline="")
        git(tree, "add", "--all")
        git(tree, "commit", "--allow-empty", "--message", f"Release {release.version}")
        commit = as_text(git(tree, "rev-parse", "HEAD"))
        for step, command in {"tests": TESTS, "build": f"{_BUILD} {shlex.quote(str(dist))}"}.items():
            log = folder / f"{step}.log"
            say(f"running the {step}; see {log}")
            if not _passes(command, tree, log):
                raise TfxError(f"the {step} failed, so nothing was released", fix=f"fix the errors in {log}")
        built = sorted(map(str, dist.iterdir()))
        _land(release, commit)
    return built


@contextmanager
def _worktree(release: Release, folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        tree = Path(scratch, "triflux")
        git(release.root, "worktree", "add", "--detach", str(tree), release.commit)
        try:
            yield tree
        finally:
            git(release.root, "worktree", "remove", "--force", str(tree))


def _passes(command: str, tree: Path, log: Path) -> bool:
    with log.open("wb") as out:
        argv, env = programs.shell_line(command), process.inherited_env()
        return subprocess.call(argv, cwd=tree, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out) == 0


def _land(release: Release, commit: str) -> None:
    if position(release.root) != (release.branch, release.commit):
        raise TfxError("the checkout moved while the tests ran, so nothing was released", fix="run `tfx ship` again")
    git(release.root, "tag", "--annotate", "--message", f"triflux {release.version}", release.tag, commit)
    try:
        git(release.root, "merge", "--ff-only", commit)
    except TfxError:
        git(release.root, "tag", "--delete", release.tag)
        raise
