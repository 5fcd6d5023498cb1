"""Third-party projects from their published packages, each installed as its developers would have it."""

import hashlib
import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bench.harness import succeed
from rig import runners

FOLDER = Path(sys.prefix).parent / "proof-projects"
_PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "download", "--no-deps")
_BUILD_TOOLS = ("setuptools==80.9.0", "wheel==0.45.1")
_PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
_IGNORED = ".venv/\nnode_modules/\n__pycache__/\n*.egg-info/\n"


@dataclass(frozen=True)
class Release:
    registry: Literal["pypi", "npm", "debian"]
    name: str
    version: str
    sha256: str


@dataclass(frozen=True)
class Project:
    name: str
    release: Release
    previous: Release | None
    check: str
    source: str
    bug: tuple[str, str]
    """The first occurrence of one text in `source` is replaced by the other."""
    test: str
    """A file with a test that the bug fails."""
    added: dict[str, str] = field(default_factory=dict)
    is_found: bool = False
    """triflux is not told the check."""


_WARNING = Release(
    "npm", "process-warning", "5.0.0", "9220188a409e3593eb8fb481d2f4714edfb8514aedfb8711a713fc2338fc6b92"
)
PROJECTS = (
    Project(
        "inflection",
        Release("pypi", "inflection", "0.5.1", "1a29730d366e996aaacffb2f1f1cb9593dc38e2ddd30c91250c6dde09ea9b417"),
        Release("pypi", "inflection", "0.5.0", "f576e85132d34f5bf7df5183c2c6f94cfb32e528f53065345cf71329ba0b8924"),
        ".venv/bin/python -m pytest -q",
        "inflection/__init__.py",
        ("word.replace('_', '-')", "word.replace('_', '+')"),
        "test_inflection.py",
    ),
    Project(
        "cachetools",
        Release("pypi", "cachetools", "5.5.0", "2cc24fb4cbe39633fb7badd9db9ca6295d766d9c2995f245725a46715d050f2a"),
        Release("pypi", "cachetools", "5.4.0", "b8adc2e7c07f105ced7bc56dbb6dfbe7c4a00acce20e2227b3f355be89bc6827"),
        "make test",
        "src/cachetools/__init__.py",
        ("return self.__choice", "return None"),
        "tests/test_rr.py",
        {"Makefile": "test:\n\tsh ci/unit.sh\n", "ci/unit.sh": ".venv/bin/python -m unittest\n"},
    ),
    Project(
        "json-schema-traverse",
        Release(
            "npm", "json-schema-traverse", "1.0.0", "023222622df29fc274bde5d3590e47aa1d4a8e3c1d6e2aba029948ed79799b21"
        ),
        Release(
            "npm", "json-schema-traverse", "0.5.0", "653966e93601c6425028d3ecdffd092d23354b3a1bb4c40a602f04a424de0b6b"
        ),
        "npm run test-spec",
        "index.js",
        ("  contains: true", "  contain: true"),
        "spec/index.spec.js",
    ),
    Project(
        "process-warning",
        _WARNING,
        None,
        "node --test test/index.test.js test/emit-set.test.js",
        "index.js",
        ("code.toUpperCase()", "code.toLowerCase()"),
        "test/index.test.js",
    ),
    Project(
        "process-warning-jest",
        _WARNING,
        Release("npm", "process-warning", "4.0.1", "828285e437d503f1e315053aa6bff99e859b5f352878fe7eba171fe824696ca6"),
        "npm run test:jest",
        "index.js",
        ("warning.emitted = true", "warning.emitted = false"),
        "test/jest.test.js",
    ),
    Project(
        "go-humanize",
        Release(
            "debian",
            "golang-github-dustin-go-humanize-dev",
            "1.0.0-3",
            "b4d1a9d00e0c8af421a30e683bf36e14ba99fa621d3f698220f9af0420bd330c",
        ),
        None,
        "make test",
        "ordinals.go",
        ("x%100 != 12", "x%100 != 22"),
        "ordinals_test.go",
        {"go.mod": "module github.com/dustin/go-humanize\n\ngo 1.16\n", "Makefile": "test:\n\tgo test -vet=off .\n"},
    ),
    Project(
        "go-wordwrap",
        Release(
            "debian",
            "golang-github-mitchellh-go-wordwrap-dev",
            "1.0.1-2",
            "f99f797f980ba01a8602300b07ed900bc459a538a7ef0289588a1a8b2dc5c187",
        ),
        None,
        "go test ./...",
        "wordwrap.go",
        ("> lim && wordBufLen", ">= lim && wordBufLen"),
        "wordwrap_test.go",
        is_found=True,
    ),
)


def fetched(release: Release) -> Path:
    """The release's source, which is downloaded once."""
    folder = FOLDER / f"{release.name}-{release.version}"
    if folder.exists():
        return folder
    FOLDER.mkdir(exist_ok=True)
    download = {
        "pypi": (*_PIP, "--no-binary", release.name, f"{release.name}=={release.version}"),
        "npm": ("npm", "pack", "--silent", "--ignore-scripts", f"{release.name}@{release.version}"),
        "debian": ("apt-get", "download", "-qq", f"{release.name}={release.version}"),
    }
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        subprocess.run(download[release.registry], cwd=scratch, check=True, stdout=sys.stderr)
        [archive], unpacked = Path(scratch).iterdir(), Path(scratch, "unpacked")
        if hashlib.sha256(archive.read_bytes()).hexdigest() != release.sha256:
            raise RuntimeError(f"{archive.name} does not have the pinned checksum")
        if release.registry == "debian":
            subprocess.run(["dpkg-deb", "--extract", archive, unpacked], check=True)
            [top] = unpacked.glob("usr/share/gocode/src/*/*/*")
        else:
            unpacked.mkdir()
            subprocess.run(["tar", "-xf", archive, "--no-same-owner"], cwd=unpacked, check=True)
            [top] = unpacked.iterdir()
        top.rename(folder)
    return folder


def download(project: Project) -> None:
    """All that `install` needs, for a caller that is about to give up its own environment."""
    fetched(project.release)
    if project.release.registry == "pypi":
        _wheels()


def install(home: Any, project: Project, release: Release) -> None:
    """Make the release the user's repository, with its dependencies."""
    shutil.copytree(fetched(release), home.repo, dirs_exist_ok=True)
    home.commit({".gitignore": _IGNORED, **project.added})
    if release.registry == "pypi":
        uv = runners.VENV / "bin/uv"
        succeed(home, uv, "venv", "--offline", "--python", Path(sys.executable).resolve())
        offline = ("--offline", "--no-index", "--find-links", _wheels(), "--link-mode", "copy", "--compile-bytecode")
        succeed(home, uv, "pip", "install", *offline, "--editable", ".", *["pytest"] * ("pytest" in project.check))
    elif release.registry == "npm":
        _install_node_modules(home.repo / "node_modules")


def _wheels() -> Path:
    pins = [*_BUILD_TOOLS, *(f"{name}=={importlib.metadata.version(name)}" for name in _PYTEST)]
    folder = FOLDER / f"wheels-{hashlib.sha256(' '.join(pins).encode()).hexdigest()[:8]}"
    if len(list(folder.glob("*.whl"))) != len(pins):
        subprocess.run([*_PIP, "--dest", folder, *pins], check=True)
    return folder


def _install_node_modules(folder: Path) -> None:
    """Links to the pinned runners. Mocha is a copy, because a case edits it."""
    folder.mkdir()
    for package in runners.NODE_MODULES.iterdir():
        if package.name in ("mocha", ".bin"):
            shutil.copytree(package, folder / package.name, symlinks=True)
        elif not package.name.startswith("."):
            (folder / package.name).symlink_to(package)
