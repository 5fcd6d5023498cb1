"""Listing the installed skills, and validating a new one."""

import json
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.config.skill_files import skill_folders
from tfx_plugin.hooks import staging
from tfx_plugin.install import plugin_store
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


@dataclass(frozen=True)
class Skill:
    name: str
    source: str
    """`project`, `user` or the name of a plugin."""
    description: str
    path: str


def listing(root: Path) -> list[Skill]:
    """List the skills. Those of triflux come first, even when it is not installed as a plugin."""
    plugins = {plugin_store.PLUGIN: staging.plugin_root(staging.running_origin())} | plugin_store.installed()
    folders = {folder / "skills": plugin.partition("@")[0] for plugin, folder in plugins.items()}
    folders |= skill_folders(root)
    return [
        Skill(path.parent.name, source, _description(path), str(path))
        for folder, source in folders.items()
        for path in sorted(folder.glob("*/SKILL.md"))
        if path.is_file()
    ]


def _description(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.read(10_000).partition("\n---")[0]
    found = re.search(r"^description:[ \t]*(?:[>|][+-]?)?(.*(?:\n[ \t].*)*)", header, re.MULTILINE)
    text = " ".join(found[1].split()) if found else ""
    return text[1:-1].replace('\\"', '"') if text[:1] in "\"'" else text


def validate(folder: Path) -> list[str]:
    if (text := read_text(folder / "SKILL.md")) is None:
        raise Misuse(
            f"there is no SKILL.md in {folder}", fix="name the skill's folder; the file's name is case-sensitive"
        )
    return [*_validator_problems(folder), *_extra_problems(folder, text.replace("\r\n", "\n"))]


def _validator_problems(folder: Path) -> list[str]:
    # The validator takes a whole `skills` folder, so the skill is copied to be validated alone.
    with tempfile.TemporaryDirectory(prefix="tfx-forge-") as scratch:
        skills = Path(scratch, ".claude", "skills")
        (skills / folder.name).mkdir(parents=True)
        (skills / folder.name / "SKILL.md").write_bytes((folder / "SKILL.md").read_bytes())
        argv = ["claude", "plugin", "validate", "--strict", "--json", str(skills)]
        try:
            done = programs.run(argv, cwd=scratch, env=process.inherited_env(), seconds=120)
            report = json.loads(done.stdout)
        except (programs.CommandFailed, ValueError):
            raise TfxError("`claude plugin validate` gave no report", fix="install or update Claude Code") from None
    results = filter(None, [report["manifest"], *report["contents"]])
    return [problem["message"] for file in results for problem in (*file["errors"], *file["warnings"])]


def _extra_problems(folder: Path, text: str) -> Iterator[str]:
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
