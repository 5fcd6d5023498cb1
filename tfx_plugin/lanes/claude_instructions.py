"""The instruction files that Claude Code would load, for a worker that loads none because it ignores settings files.

Claude Code ties each instruction file to a settings file: to load ~/.claude/CLAUDE.md, it must obey the user's allow
rules too.
"""

import fnmatch
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfx_plugin.git.command import git, split_paths
from tfx_plugin.lanes.claude_access import denied_patterns
from tfx_plugin.lanes.claude_settings import Setup, text_of
from tfx_plugin.state.errors import TfxError

_MAX_IMPORT_DEPTH = 5
_MAX_FILES = 2000
_PARTIAL_CHARS = 40_000
"""Of the files that govern only some paths, this much is quoted. The rest are named."""
_LOCAL = "CLAUDE.local.md"
_HEADING = (
    "# The user's instruction files\n\n"
    "Follow these instructions. They override your defaults, and a later file overrides an earlier one."
)
_FRONT_MATTER = re.compile(r"---\r?\n(.*?)\n---[ \t\r]*(\n|\Z)", re.DOTALL)
_FENCE = re.compile(r"^ *(?:```|~~~).*?(?:^ *(?:```|~~~)|\Z)", re.DOTALL | re.MULTILINE)
_FENCE_OR_COMMENT = re.compile(rf"({_FENCE.pattern})|^ *<!--.*?(?:-->|(\Z))", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"`[^`\n]*`|(?<!\S)@((?:\\ |[^\s#])+)")


class Instructions:
    def __init__(self, setup: Setup, env: Mapping[str, str]) -> None:
        self.files: set[Path] = set()
        """Those that are dealt with: quoted, named, or left out at the user's wish."""
        self._setup = setup
        self._unwanted = [pattern for file in setup.files for pattern in file.strings("claudeMdExcludes")]
        self._denied = denied_patterns(setup, "Read")
        if env.get("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "").lower() in ("1", "true"):
            self._unwanted.append("*")
        self._sections: list[str] = []
        self._seen: set[Path] = set()
        self._room = _PARTIAL_CHARS
        for path in (setup.config / "CLAUDE.md", *_rules(setup.config)):
            self._add(path, is_users=True)
        for path in _project_files(setup):
            self._add(path)

    def text(self) -> str:
        """With the files of the folders below, which Claude Code would load once it read a file there."""
        for path in _nested_files(self._setup.cwd):
            folder = path.parent.parent if path.parent.name == ".claude" else path.parent
            self._add(path, scope=f"files in {folder}")
        return "\n\n".join([_HEADING, *self._sections]) if self._sections else ""

    def _add(self, path: Path, *, is_users: bool = False, scope: str = "", depth: int = 0) -> None:
        if not os.path.isfile(path):
            return
        real = path.resolve()
        if not (is_users or self._may_load(path, real, depth)):
            return
        self.files |= {path, real}
        # Denying ~/.claude or every dot folder does not keep Claude Code from its own files there.
        is_indirect = not is_users and (depth or scope or real != path)
        unwanted = [*self._unwanted, *(self._denied if is_indirect else ())]
        if real in self._seen or _matches(path, unwanted) or _matches(real, unwanted):
            return
        self._seen.add(real)
        if len(self._seen) > _MAX_FILES:
            fix = "leave some out with claudeMdExcludes in Claude Code's settings"
            raise TfxError(f"there are more than {_MAX_FILES} instruction files for Claude", fix=fix)
        text, patterns = _parse(text_of(real))
        scope = f"files that match {patterns}" if patterns else scope
        if not text or "\0" in text:
            return
        title = f"## {path}" + (f" (only for {scope})" if scope else "")
        if scope and len(text) > self._room:
            self._sections.append(f"{title}\n\nRead this file before you work on those.")
            return
        self._room -= len(text) if scope else 0
        self._sections.append(f"{title}\n\n{text}")
        for name in _IMPORT.findall(_FENCE.sub("", text)) if depth < _MAX_IMPORT_DEPTH else ():
            base, rest = (self._setup.home, name[2:]) if name.startswith("~/") else (real.parent, name)
            self._add(base / rest.replace("\\ ", " "), is_users=is_users, scope=scope, depth=depth + 1)

    def _may_load(self, path: Path, real: Path, depth: int) -> bool:
        """A repository must not bring in the user's other files, by an import or a link, unless they approved."""

        def is_inside(place: Path) -> bool:
            return place.is_relative_to(self._setup.top) or place.is_relative_to(self._setup.main)

        return is_inside(real) or self._setup.may_import_from_outside or not (depth or is_inside(path))


def _project_files(setup: Setup) -> Iterator[Path]:
    below = setup.cwd.relative_to(setup.top)
    above = [folder for folder in (*reversed(setup.top.parents), *reversed(setup.main.parents)) if folder != setup.main]
    steps = (*reversed(below.parents), below)
    folders = {folder: folder for folder in above} | {setup.top / step: setup.main / step for step in steps}
    names = ("CLAUDE.md", ".claude/CLAUDE.md")
    own = (folder / name for folder in folders for name in names if (folder / name).parent != setup.config)
    if not any(map(os.path.isfile, own)):
        names = ("AGENTS.md", ".claude/AGENTS.md")
    for folder, original in folders.items():
        yield from (folder / name for name in names)
        yield from _rules(folder / ".claude")
        yield folder / _LOCAL if os.path.exists(folder / _LOCAL) else original / _LOCAL


def _rules(config: Path) -> Iterator[Path]:
    seen: set[str] = set()
    for folder, folders, names in os.walk(config / "rules", followlinks=True):
        if (real := os.path.realpath(folder)) in seen or len(seen) > _MAX_FILES:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".md"))


def _nested_files(cwd: Path) -> list[Path]:
    wanted = (":(glob)*/**/CLAUDE.md", f":(glob)*/**/{_LOCAL}")
    try:
        listed = split_paths(git(cwd, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *wanted))
    except TfxError:
        return []
    return sorted((cwd / name for name in listed), key=lambda path: (len(path.parts), path))


def _parse(text: str) -> tuple[str, str]:
    """The text without its front matter and comments, and the `paths` of the front matter."""
    patterns = ""
    if front := _FRONT_MATTER.match(text):
        listed = re.search(r"(?m)^paths:(.*(?:\n[ \t-].*)*)", front[1])
        text, patterns = (
            text[front.end() :],
            " ".join(word for word in listed[1].split() if word != "-") if listed else "",
        )
    # A comment that never ends is text.
    return _FENCE_OR_COMMENT.sub(lambda found: found[0] if found.lastindex else "", text).strip(), patterns


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    """The path or a folder above it. Here `*` crosses folders, so a doubtful file is left out."""
    places = [place.as_posix() for place in (path, *path.parents)]
    forms = {
        form for pattern in patterns for form in (pattern, pattern.replace("/**/", "/"), pattern.removesuffix("/**"))
    }
    return any(fnmatch.filter(places, form) for form in forms)
