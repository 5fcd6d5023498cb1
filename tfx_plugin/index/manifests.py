"""What a project says of itself at its top: what it is, where it starts, and its commands."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfx_plugin.config.files import read_text
from tfx_plugin.index.files import File
from tfx_plugin.index.outline import first_sentence
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field

_RECIPES = {"makefile": "make", "gnumakefile": "make", "justfile": "just"}
_RECIPE = re.compile(r"^([A-Za-z][\w-]*)(?: [^:=\n]*)?:(?![:=])", re.MULTILINE)
_IMPLIED = {"cargo.toml": "cargo build, cargo test", "go.mod": "go build ./..., go test ./...", "tox.ini": "tox"}
_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun"}
_SCRIPT_FOLDERS = ("", "scripts", "script", "tools", ".ci")


class Manifests:
    def __init__(self, folder: Path, files: Sequence[File]) -> None:
        self._top = {file.name.lower(): folder / file.name for file in files if "/" not in file.name}
        self._executables = [file.name for file in files if file.is_executable and _is_script(file.name)]
        self.faults: list[str] = []
        self._python = self._parsed("pyproject.toml", tomllib.loads)
        self._node = self._parsed("package.json", json.loads)

    def description(self) -> str:
        prose = re.search(r"^[^\W\d_].*(\n.+)*", self._text("readme.md"), re.MULTILINE)
        said = field(self._python, "project", "description") or field(self._node, "description")
        return first_sentence(str(said or (prose[0] if prose else "")), 200)

    def entry_points(self) -> Iterator[str]:
        programs = _table(self._python, "project", "scripts") | _table(self._node, "bin")
        programs |= {key: path for key in ("bin", "main") if isinstance(path := field(self._node, key), str)}
        yield from (f"{name}: {target}" for name, target in programs.items())
        yield from self._executables_in("bin")

    def commands(self) -> Iterator[str]:
        """By name alone: a script's text may hold a key."""
        if scripts := _table(self._node, "scripts"):
            runner = next((runner for lock, runner in _RUNNERS.items() if lock in self._top), "npm")
            yield f"{runner} run: {', '.join(scripts)}"
        for name, program in _RECIPES.items():
            if recipes := dict.fromkeys(_RECIPE.findall(self._text(name))):
                yield f"{program}: {', '.join(recipes)}"
        if field(self._python, "tool", "pytest") or "pytest.ini" in self._top:
            yield "pytest"
        yield from (commands for name, commands in _IMPLIED.items() if name in self._top)
        yield from self._executables_in(*_SCRIPT_FOLDERS)

    def _executables_in(self, *folders: str) -> Iterator[str]:
        if names := [name for name in self._executables if name.rpartition("/")[0] in folders]:
            yield ", ".join(names)

    def _text(self, name: str) -> str:
        try:
            return (read_text(self._top[name]) or "").replace("\r\n", "\n")
        except (KeyError, Misuse):
            return ""

    def _parsed(self, name: str, parse: Callable[[str], object]) -> object:
        try:
            return parse(self._text(name)) if name in self._top else None
        except (ValueError, RecursionError):
            self.faults.append(f"{name} could not be parsed, so what it declares is missing here.")
            return None


def _is_script(name: str) -> bool:
    return Path(name).suffix in ("", ".sh", ".bash", ".py", ".js", ".mjs", ".ts", ".rb", ".pl")


def _table(value: object, *keys: str) -> dict[str, Any]:
    return found if isinstance(found := field(value, *keys), dict) else {}
