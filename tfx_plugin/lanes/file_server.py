"""An MCP server that reads the files of one folder. Codex reads only through its shell, so without one it gets this."""

import fnmatch
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

NAME = "tfx_files"
_PURPOSE = "Read, list and search the project's files. There is no shell."
_MAX_LINES, _MAX_LINE_CHARS = 400, 500


class Files:
    def __init__(self, top: Path) -> None:
        self._top = top.resolve()

    def read_file(self, path: str, first_line: int = 1) -> str:
        """Read a file of the project, with line numbers. The path starts at the project's top."""
        real = Path(os.path.realpath(self._top / path))
        if not (real.is_relative_to(self._top) and os.path.isfile(real)):
            return f"The project has no file {path}."
        return _page(f"{number}: {line}" for number, line in _lines(real) if number >= first_line)

    def list_files(self, pattern: str = "*") -> str:
        """List the project's files whose paths match a pattern, in which * also matches /."""
        return _page(self._names(pattern))

    def search(self, text: str, pattern: str = "*") -> str:
        """Find the lines that contain this exact text, in the files whose paths match the pattern."""
        return _page(
            f"{name}:{number}: {line}"
            for name in self._names(pattern)
            for number, line in _lines(self._top / name)
            if text in line and "\0" not in line
        )

    def _names(self, pattern: str) -> Iterator[str]:
        for folder, _, names in sorted(os.walk(self._top)):
            for path in (Path(folder, name) for name in sorted(names)):
                name = path.relative_to(self._top).as_posix()
                if fnmatch.fnmatch(name, pattern) and not path.is_symlink():
                    yield name


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8", errors="replace", newline="\n") as file:
        yield from enumerate((line.rstrip() for line in file), start=1)


def _page(lines: Iterator[str]) -> str:
    shown = [line[:_MAX_LINE_CHARS] for line in itertools.islice(lines, _MAX_LINES)]
    text = "\n".join([*shown, *["[there is more]"] * (next(lines, None) is not None)])
    return text.encode(errors="replace").decode() or "Nothing was found."


def command(top: Path) -> list[str]:
    """With -I, Python imports nothing from the working folder."""
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); import {__name__} as m; m.main()"
    return [sys.executable, "-I", "-c", code, str(top)]


def main() -> None:
    from mcp.server.mcpserver import MCPServer

    files, server = Files(Path(sys.argv[1])), MCPServer(NAME, instructions=_PURPOSE, log_level="ERROR")
    for tool in (files.read_file, files.list_files, files.search):
        server.add_tool(tool, structured_output=False)
    server.run()
