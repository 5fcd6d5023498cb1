"""Making the stable copy: the plugin's files and no others, from a clone, a wheel or a marketplace."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tfx_plugin import __version__
from tfx_plugin.hooks import stable_copy
from tfx_plugin.state import files, locks, paths

_PARTS = (
    ".claude-plugin",
    "LICENSE",
    "agents",
    "bin",
    "hooks",
    "launcher",
    "mods",
    "requirements/fleet.txt",
    "requirements/runtime.txt",
    "skills",
)
_IGNORED_NAMES = {"__pycache__", "node_modules", "_plugin", ".DS_Store"}
_PACKAGE = Path(__file__).resolve().parents[1]


class Origin(NamedTuple):
    kind: str
    """clone, wheel or marketplace."""
    path: Path
    """The folder that holds tfx_plugin."""
    python: str = ""
    """For a wheel, the interpreter that it is installed for."""


def running_origin() -> Origin:
    root = _PACKAGE.parent
    if (_PACKAGE / "_plugin").is_dir():
        return Origin("wheel", root, sys.executable)
    return Origin("marketplace" if root.is_relative_to(Path(paths.claude_plugins_dir()).resolve()) else "clone", root)


def recorded_origin() -> Origin | None:
    made = stable_copy.record()
    return Origin(made["kind"], Path(made["path"]), made["python"]) if made else None


def runs_from_the_copy() -> bool:
    return _PACKAGE.parent == Path(stable_copy.folder()).resolve()


def is_copy_of(origin: Origin) -> bool:
    sources, target = _files(origin), Path(stable_copy.folder())
    return stable_copy.record().get("files") == sorted(sources) and all(
        (target / name).is_file() and (target / name).read_bytes() == path.read_bytes()
        for name, path in sources.items()
    )


def stage(origin: Origin) -> None:
    """Build the copy in a sibling folder, then rename it into place."""
    target = Path(stable_copy.folder())
    new, old = target.with_suffix(".new"), target.with_suffix(".old")
    target.parent.mkdir(parents=True, exist_ok=True)
    with locks.hold(f"{target}.lock"):
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        sources = _files(origin)
        for name, source in sources.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, new / name)
        for launcher in (new / "bin").iterdir():
            launcher.chmod(0o755)
        if origin.python:
            # bin/tfx then uses the wheel's environment, and builds none.
            (new / "interpreter").write_bytes(os.fsencode(f"{origin.python}\n"))
        made = {**origin._asdict(), "path": str(origin.path), "version": __version__, "files": sorted(sources)}
        files.write_json(str(new / stable_copy.RECORD), made)
        if target.exists():
            target.rename(old)
        new.rename(target)
        shutil.rmtree(old, ignore_errors=True)


def plugin_root(origin: Origin) -> Path:
    return origin.path / "tfx_plugin/_plugin" if origin.kind == "wheel" else origin.path


def _files(origin: Origin) -> dict[str, Path]:
    """Each file by its name in the copy."""
    parts = [*((plugin_root(origin), part) for part in _PARTS), (origin.path, "tfx_plugin")]
    return {str(path.relative_to(root)): path for root, part in parts for path in _walk(root / part)}


def _walk(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in path.iterdir():
            if child.name not in _IGNORED_NAMES:
                yield from _walk(child)


def follow_plugin() -> None:
    """Update the copy to this code, if both come from the same place."""
    made, origin = stable_copy.record(), running_origin()
    if origin.kind == made["kind"] == "marketplace" or str(origin.path) == made["path"]:
        stage(origin)
