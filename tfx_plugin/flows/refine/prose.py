"""Proving that a change touches only text that never runs. What cannot be proved counts as code."""

import ast
import re
from pathlib import Path

from tfx_plugin.git.command import git, split_paths

# Not every .txt: requirements.txt and CMakeLists.txt drive a build.
_DOCUMENT = r"\.(md|markdown|rst|adoc|asciidoc)$|(^|/)(readme|changelog|changes|contributing|news|todo)(\.txt)?$"
# Comments that run: the shebang, and the block in which a script names the packages to install.
_LIVE_COMMENT = re.compile(rb"\A#!.*|^# /// script\r?(?:\n#.*)+", re.MULTILINE)
_ABSENT, _PLAIN_FILE = "000000", "100644"


def is_document(file: str) -> bool:
    return re.search(_DOCUMENT, file, re.IGNORECASE) is not None


def is_python(file: str) -> bool:
    return file.endswith((".py", ".pyi"))


def code_changes(root: Path, old: str, new: str) -> list[str]:
    """The files in which two commits may differ in more than prose."""
    fields = split_paths(git(root, "diff-tree", "-r", "-z", old, new))
    entries = zip(fields[::2], fields[1::2], strict=True)
    return [file for entry, file in entries if not _changes_only_prose(root, file, entry)]


def is_same_python(old: bytes, new: bytes) -> bool:
    """Whether they differ only in comments, docstrings and layout."""
    try:
        return _program(old) == _program(new)
    except (SyntaxError, ValueError, RecursionError):
        return False


def _changes_only_prose(root: Path, file: str, entry: str) -> bool:
    old_mode, new_mode, old_blob, new_blob, _ = entry.removeprefix(":").split()
    if is_document(file):
        return {old_mode, new_mode} <= {_ABSENT, _PLAIN_FILE}
    if is_python(file) and old_mode == new_mode and new_mode.startswith("100"):
        return is_same_python(git(root, "cat-file", "blob", old_blob), git(root, "cat-file", "blob", new_blob))
    return False


def _program(source: bytes) -> tuple[list[bytes], str]:
    tree = ast.parse(source)
    # A docstring runs too if it holds a doctest, or if its module reads it, as one that uses docopt does.
    for node in ast.walk(tree) if b"__doc__" not in source else ():
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            docstring = ast.get_docstring(node)
            if docstring is not None and ">>>" not in docstring:
                del node.body[0]
    return _LIVE_COMMENT.findall(source), ast.dump(tree)
