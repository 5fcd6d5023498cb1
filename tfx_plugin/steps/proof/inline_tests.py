"""Tests that live in a source file: Rust's test modules and doc tests, and Python's doctests."""

import ast
import re
from collections import Counter
from contextlib import suppress

_RUST_TOKEN = r"""(?sx) //[^\n]* | /\*.*?(?:\*/|\Z) | \bb?r(\#*)".*?(?:"\1|\Z) | "(?:\\.|[^"\\])*+"?
    | '(?:\\.[^']{0,9}|[^'\\])' | [{};]
"""
_RUST_TEST = r"""(?x) \#\[ (?: cfg\((?:all\()?test\b | (?:\w+::)*+test(?=[(\]]) ) [^\]]{0,200}+ \]
    [^{;]{0,500}? \b(?:mod|fn)\s+(\w+)
"""
_RUST_DOC = r"(?m)((?:^[ \t]*//[/!].*\n)+)(?:[ \t]*#\[.*\n)*(?:.*?\b(?:fn|struct|enum|trait|macro_rules!)\s+(\w+))?"


def swap_tests(name: str, old: bytes, new: bytes) -> tuple[bytes, bytes] | None:
    """The new code with the old tests, and the old code with the new tests. None if the tests are the same."""
    # One character for each byte, which is how `ast` counts columns.
    before, after = old.decode("latin-1"), new.decode("latin-1")
    old_tests, new_tests = (
        (_rust_tests(before), _rust_tests(after)) if name.endswith(".rs") else _doctests(before, after)
    )
    if [before[span] for span in old_tests.values()] == [after[span] for span in new_tests.values()]:
        return None
    return _with_tests(after, new_tests, before, old_tests), _with_tests(before, old_tests, after, new_tests)


def _doctests(before: str, after: str) -> tuple[dict[str, slice], dict[str, slice]]:
    """The docstrings that have an example in either version."""
    old, new = _docstrings(before), _docstrings(after)
    tested = {key for key in old if ">>>" in before[old[key]]} | {key for key in new if ">>>" in after[new[key]]}
    return {key: old[key] for key in old if key in tested}, {key: new[key] for key in new if key in tested}


def _with_tests(code: str, places: dict[str, slice], source: str, tests: dict[str, slice]) -> bytes:
    """`code` with each of its tests replaced by the one of the same name in `source`, and the Rust tests it lacks."""
    parts, end = [], 0
    for key, place in sorted(places.items(), key=lambda item: item[1].start):
        if key in tests and place.start >= end:
            parts += [code[end : place.start], source[tests[key]]]
            end = place.stop
    lacking = [f"\n{source[span]}\n" for key, span in tests.items() if key[0] == "#" and key not in places]
    return "".join([*parts, code[end:], *lacking]).encode("latin-1")


def _docstrings(text: str) -> dict[str, slice]:
    starts = [3 * text.startswith("\xef\xbb\xbf"), *(match.end() for match in re.finditer(r"\r\n?|\n", text))]
    found: list[tuple[str, slice]] = []

    def visit(node: ast.AST, name: str) -> None:
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            name += f".{getattr(node, 'name', '')}"
            if ast.get_docstring(node) is not None:
                doc = node.body[0]
                end = starts[(doc.end_lineno or doc.lineno) - 1] + (doc.end_col_offset or 0)
                found.append((name, slice(starts[doc.lineno - 1] + doc.col_offset, end)))
        for child in ast.iter_child_nodes(node):
            visit(child, name)

    with suppress(SyntaxError, ValueError, RecursionError):
        visit(ast.parse(text.encode("latin-1")), "")
    return _numbered(found)


def _rust_tests(text: str) -> dict[str, slice]:
    found: list[tuple[str, slice]] = []
    position = 0
    while item := re.compile(_RUST_TEST).search(text, position):
        depth, position = 0, len(text)
        for token in re.compile(_RUST_TOKEN).finditer(text, item.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 0 and token[0] in ("}", ";"):
                position = token.end()
                break
        found.append((f"#{item[1]}", slice(item.start(), position)))
    for comment in re.finditer(_RUST_DOC, text):
        if "```" in comment[1]:
            found.append((f"/{comment[2]}", slice(*comment.span(1))))
    return _numbered(found)


def _numbered(found: list[tuple[str, slice]]) -> dict[str, slice]:
    numbered, seen = {}, Counter[str]()
    for name, span in found:
        seen[name] += 1
        numbered[f"{name}~{seen[name]}"] = span
    return numbered
