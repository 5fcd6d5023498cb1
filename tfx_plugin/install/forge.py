"""Checking a new skill: by Claude Code's own validator, and for what that lets pass."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.runs import process
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse, TfxError

MAX_LINES = 500
_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
_PARTS = re.compile(r"---[ \t]*\n(?P<header>.*?)^---[ \t]*$(?P<body>.*)", re.DOTALL | re.MULTILINE)
_NAMED = re.compile(r"""^name:[ \t]*["']?([^"'#\n]*)""", re.MULTILINE)
_FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\]\(([\w./-]+)(?:#[\w-]*)?\)")
_SHELL = re.compile(r"(?<!\S)!`[^`]*`|^```!.*?^```", re.DOTALL | re.MULTILINE)


def problems(folder: Path) -> list[str]:
    if (text := read_text(folder / "SKILL.md")) is None:
        raise Misuse(f"there is no SKILL.md in {folder}", fix="name the skill's folder, and mind the letter case")
    return [*_validated(folder), *_overlooked(folder, text.replace("\r\n", "\n"))]


def _validated(folder: Path) -> list[str]:
    # The validator takes a folder named `skills`, and would judge this skill's neighbours too.
    with tempfile.TemporaryDirectory(prefix="tfx-forge-") as scratch:
        skills = Path(scratch, ".claude", "skills")
        (skills / folder.name).mkdir(parents=True)
        (skills / folder.name / "SKILL.md").write_bytes((folder / "SKILL.md").read_bytes())
        argv = programs.direct(["claude", "plugin", "validate", "--strict", "--json", str(skills)])
        try:
            done = subprocess.run(argv, cwd=scratch, env=process.inherited_env(), capture_output=True, timeout=120)
            report = json.loads(done.stdout)
        except (OSError, ValueError, subprocess.TimeoutExpired):
            raise TfxError("`claude plugin validate` gave no report", fix="install or update Claude Code") from None
    judged = filter(None, [report["manifest"], *report["contents"]])
    return [problem["message"] for file in judged for problem in (*file["errors"], *file["warnings"])]


def _overlooked(folder: Path, text: str) -> Iterator[str]:
    if not _NAME.fullmatch(folder.name):
        yield "Name the folder with at most 64 lowercase letters, digits and hyphens."
    if not (parts := _PARTS.match(text)):
        return
    named, body = _NAMED.search(parts["header"]), parts["body"]
    if not named or named[1].strip() != folder.name:
        yield f"Give it `name: {folder.name}`, as its folder has."
    if not body.strip():
        yield "It has no instructions below its frontmatter."
    if body.count("\n") > MAX_LINES:
        yield f"It is over {MAX_LINES} lines: move rare detail to a file that it links to."
    for link in _LINK.findall(_FENCED.sub("", body)):
        if not (folder / link).exists():
            yield f"It links to {link}, which is not there."
    if any(re.search(r"\$(ARGUMENTS|\d)", command) for command in _SHELL.findall(body)):
        yield "An inline command takes the user's text, which a shell would run: have the model pass it instead."
