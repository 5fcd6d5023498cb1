"""What a shell command is about to commit, as far as its words tell. None of it has run yet."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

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
    """The folder, verb and further words of each."""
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


def _commands(line: str) -> list[list[str]]:
    # What follows `<<` is a message, whose quotes need not pair up.
    lexer = shlex.shlex(line.replace("\\\n", "").partition("<<")[0], posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(_SEPARATORS):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        pass
    return commands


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
