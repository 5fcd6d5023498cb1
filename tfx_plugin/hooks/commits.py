"""Working out what a shell command will commit, and warning of model-written changes that are unreviewed."""

from __future__ import annotations

import os

from tfx_plugin.git.runner import ask_git, read_blobs, repository_top
from tfx_plugin.state.files import field
from tfx_plugin.state.text import one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_SHOWN = 5

_SEPARATORS = "();|&\n"
_SHORT_WITH_VALUE = "mFCct"
_LONG_WITH_VALUE = (
    "--message", "--file", "--author", "--date", "--reuse-message", "--reedit-message", "--fixup", "--squash",
    "--template", "--trailer", "--cleanup",
)  # fmt: skip


class Commit:
    """A plain class, since importing `typing` or `dataclasses` would slow the hook."""

    def __init__(self, folder: str, only: list[str], tracked: list[str], untracked: list[str]) -> None:
        self.folder = folder
        self.only = only
        """Pathspecs that the commit is confined to, if any."""
        self.tracked = tracked
        """Pathspecs whose tracked files go in as they are in the working tree."""
        self.untracked = untracked
        """The same for new files."""


def before_commit(event: dict[str, Any]) -> dict[str, Any] | None:
    commit = commit_in(event)
    if not (commit and (names := _to_mention(commit))):
        return None
    shown = ", ".join(one_line(name, 100) for name in names[:_SHOWN])
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    text = (
        f"triflux: this commit has model-written changes that no other vendor has reviewed: {shown}{more}. "
        "Once it is made, `tfx review --commit HEAD` reviews it."
    )
    # With no `permissionDecision`, the user's rules still apply.
    return {"systemMessage": text, "hookSpecificOutput": {"hookEventName": "PreToolUse", "additionalContext": text}}


def _to_mention(commit: Commit) -> list[str]:
    if not (os.path.isdir(commit.folder) and (root := repository_top(os.path.realpath(commit.folder)))):
        return []
    index = ask_git(root, "diff", "-z", "--cached", "--name-only", "--no-renames", "--", *commit.only)
    listings = [
        ask_git(commit.folder, "ls-files", "-z", "--full-name", "--exclude-standard", kind, "--", *specs)
        for kind, specs in (("--modified", commit.tracked), ("--others", commit.untracked))
        if specs
    ]
    # Imported here so that it loads while git works.
    from tfx_plugin.state import authorship

    staged, added = _names(index), _names(*listings)
    if not (known := [name for name in sorted(staged | added) if authorship.is_known(os.path.join(root, name))]):
        return []
    blobs = read_blobs(root, [f"HEAD:{name}" for name in known] + [f":0:{name}" for name in known if name not in added])
    found = {}
    for name in known:
        path = os.path.join(root, name)
        after = authorship.content(path) if name in added else blobs.get(f":0:{name}")
        if authorship.is_unreviewed(path, blobs.get(f"HEAD:{name}"), after):
            found[name] = after
    # This comes last, so that a hook that times out does not mark a file as already mentioned.
    return [name for name, text in found.items() if authorship.first_mention(os.path.join(root, name), text)]


def _names(*answers: Callable[[bytes], bytes | None]) -> set[str]:
    return {os.fsdecode(name) for answer in answers for name in (answer(b"") or b"").split(b"\0") if name}


def commit_in(event: dict[str, Any]) -> Commit | None:
    """What a Bash call is about to commit, judging by its words alone. None of the command has run yet."""
    line = field(event, "tool_input", "command")
    return first_commit(line, event.get("cwd", "")) if isinstance(line, str) else None


def first_commit(line: str, cwd: str) -> Commit | None:
    tracked: list[str] = []
    untracked: list[str] = []
    for folder, verb, words in _git_calls(line, cwd):
        flags, names = _options(words)
        specs = [name if name.startswith(":") else os.path.join(folder, name) for name in names]
        if verb == "add":
            only_tracked = flags & {"u", "--update"}
            specs = specs or ([":/"] if only_tracked or flags & {"A", "--all"} else [])
            tracked += specs
            untracked += [] if only_tracked else specs
        elif verb == "commit" and "--dry-run" not in flags:
            if specs and not flags & {"i", "--include"}:
                return Commit(folder, specs, specs, specs if untracked else [])
            return Commit(folder, [], [":/"] if flags & {"a", "--all"} else tracked + specs, untracked)
    return None


def _git_calls(line: str, cwd: str) -> Iterator[tuple[str, str, list[str]]]:
    """The folder, subcommand and remaining arguments of each git command in the line."""
    for words in _commands(line):
        while words and "=" in words[0]:
            del words[0]
        program, *words = words or [""]
        if program == "cd" and words:
            cwd = _entered(cwd, words[-1])
        elif program == "git":
            folder = cwd
            while len(words) > 1 and words[0].startswith("-"):
                option = words.pop(0)
                if option == "-C":
                    folder = _entered(folder, words.pop(0))
                elif option == "-c":
                    del words[0]
            if words:
                yield folder, words[0], words[1:]


def _entered(folder: str, name: str) -> str:
    return os.path.join(folder, os.path.expanduser(name))


def _commands(line: str) -> Iterator[list[str]]:
    """The words of each command, without their quotes. `shlex` is too slow to import."""
    words: list[str] = []
    word: list[str] = []
    quote = ""
    # What follows `<<` is a message, whose quotes need not pair up.
    characters = iter(line.replace("\\\n", "").partition("<<")[0] + "\n")
    for character in characters:
        if character == "\\" and quote != "'":
            escaped = next(characters, "")
            word.append(character + escaped if quote and escaped not in '"\\' else escaped)
        elif character in (quote or "'\""):
            quote = "" if quote else character
            word.append("")
        elif quote or character not in f" \t{_SEPARATORS}":
            word.append(character)
        else:
            words += ["".join(word)] if word else []
            word = []
            if character in _SEPARATORS:
                yield words
                words = []
    yield words


def _options(words: list[str]) -> tuple[set[str], list[str]]:
    """The flags, a short one as its letter, and the paths. A redirection ends both."""
    flags: set[str] = set()
    names = []
    rest = iter(words)
    for word in rest:
        if word.lstrip("12").startswith((">", "<")):
            break
        if word.startswith("--"):
            flags.add(word)
            if word in _LONG_WITH_VALUE:
                next(rest, None)
        elif word.startswith("-"):
            end = next((index for index, letter in enumerate(word) if letter in _SHORT_WITH_VALUE), len(word))
            flags.update(word[1:end])
            if end == len(word) - 1:
                next(rest, None)
        elif word:
            names.append(word)
    return flags, names
