"""What one source file defines and uses."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from tfx_plugin.git.secrets import masked
from tfx_plugin.state.text import one_line

PYTHON = "Python"
_LONGEST_IMPORT = 10


_NAME = r"(?P<name>[A-Za-z]\w*)"
_SCRIPT = (
    r"(?:export (?:default |declare )?|(?=class|function|async))(?:abstract |async )?"
    rf"(?P<kind>class|interface|type|enum|function|const)\*? {_NAME}"
)
_CLASSES = (
    r" {0,4}(?:(?:public|internal|open|abstract|final|sealed|static|partial|data|enum|readonly) ){0,5}"
    rf"(?P<kind>class|interface|enum|record|struct|object|trait|protocol|fun|func|function) {_NAME}"
)
_C = (
    r"(?:(?:typedef )?(?P<kind>class|struct|enum) (?=\w+ *[:{\r\n])"
    rf"|(?!static)\w[\w *&:<>]{{0,80}}[ *&](?=\w+\()){_NAME}"
)
_LANGUAGES = {
    "JavaScript/TypeScript": (".js .jsx .mjs .cjs .ts .tsx .mts .cts", _SCRIPT),
    "Go": (".go", rf"(?P<kind>func|type) (?=[A-Z]){_NAME}"),
    "Rust": (".rs", rf"pub(?:\(\w+\))? (?:async |unsafe |const )*(?P<kind>fn|struct|enum|trait|type) {_NAME}"),
    "Java/Kotlin": (".java .kt", _CLASSES),
    "C#": (".cs", _CLASSES),
    "Swift": (".swift", _CLASSES),
    "PHP": (".php", _CLASSES),
    "Ruby": (".rb", rf" {{0,4}}(?P<kind>class|module) (?:\w+::)*{_NAME}"),
    "C/C++": (".c .h .cc .cpp .hpp", _C),
}
_BY_SUFFIX = {suffix: language for language, (suffixes, _) in _LANGUAGES.items() for suffix in suffixes.split()}
_FUNCTIONS = (None, "function", "func", "fun", "fn")
_COMMENT = re.compile(r"^[ \t]*(?://|/?\*|#).*", re.MULTILINE)
_MAIN = re.compile(r"^(?:func|fn|async fn|fun|int) main\(|static void [Mm]ain\(", re.MULTILINE)


class Symbol(NamedTuple):
    name: str
    label: str
    """As the map shows it: `class Run`, `start()`."""
    lines: int


class Outline(NamedTuple):
    language: str
    lines: int
    symbols: list[Symbol]
    uses: list[str]
    """Each is `scope:name`: the last two parts of a Python module's name, or else the language."""
    summary: str = ""
    exports: Sequence[str] = ()
    is_program: bool = False


def first_sentence(text: str, limit: int = 120) -> str:
    paragraph = " ".join(masked(text.strip().partition("\n\n")[0]).split())
    return one_line(re.split(r"(?<=[\w)`]{2}[.!?]) ", paragraph, maxsplit=1)[0], limit)


# Python, from its syntax tree


def python_outline(source: bytes, module: list[str]) -> Outline | None:
    """None if this Python cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return Outline(
        PYTHON,
        source.count(b"\n"),
        list({symbol.name: symbol for symbol in _symbols(tree)}.values()),
        sorted(set(_uses(tree, module))),
        summary=first_sentence(ast.get_docstring(tree) or ""),
        exports=_exports(tree),
        is_program=module[-1] == "__main__" or any(map(_is_main_guard, tree.body)),
    )


def module_of(path: str) -> list[str]:
    return path.removesuffix(".py").split("/")


def import_scopes(module: list[str]) -> set[str]:
    """Where an import may find what the module defines: in itself, or passed on by a package above it."""
    return {*module, *(_scope(module[:end]) for end in range(1, len(module) + 1))}


def public_names(outlines: Mapping[str, Outline]) -> Iterator[tuple[str, Sequence[str]]]:
    """The `__init__.py` of each outermost package, and its `__all__`."""
    for name, outline in outlines.items():
        *package, module = module_of(name)
        is_inner = package and "/".join([*package[:-1], "__init__.py"]) in outlines
        if module == "__init__" and outline.exports and not is_inner:
            yield name, outline.exports


def _scope(module: list[str]) -> str:
    return ".".join(module[-2:])


def _symbols(tree: ast.Module) -> Iterator[Symbol]:
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_"):
            label = f"class {node.name}" if isinstance(node, ast.ClassDef) else f"{node.name}()"
            yield Symbol(node.name, label, (node.end_lineno or node.lineno) - node.lineno + 1)


def _uses(tree: ast.Module, module: list[str]) -> Iterator[str]:
    imported: dict[str, list[str]] = {}
    attributes: list[ast.Attribute] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            attributes.append(node)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                parts = alias.name.split(".")
                imported[alias.asname or parts[0]] = parts if alias.asname else parts[:1]
        elif isinstance(node, ast.ImportFrom):
            origin = module[: -node.level] + (node.module.split(".") if node.module else [])
            for alias in node.names:
                imported[alias.asname or alias.name] = [*origin, alias.name]
                yield f"{_scope(origin)}:{alias.name}"
    for attribute in attributes:
        first, *rest = _dotted(attribute.value)
        if first in imported:
            yield f"{_scope(imported[first] + rest)}:{attribute.attr}"


def _dotted(node: ast.expr) -> list[str]:
    parts: list[str] = []
    while isinstance(node, ast.Attribute) and len(parts) < _LONGEST_IMPORT:
        parts.append(node.attr)
        node = node.value
    return [node.id if isinstance(node, ast.Name) else "", *reversed(parts)]


def _exports(tree: ast.Module) -> list[str]:
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("__all__")], ast.List(items) | ast.Tuple(items)):
                names = [str(item.value) for item in items if isinstance(item, ast.Constant)]
                return [name for name in names if name.isidentifier() and not name.startswith("_")]
    return []


def _is_main_guard(node: ast.stmt) -> bool:
    match node:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
            return True
    return False


# Other languages, by regular expressions


def language_of(name: str) -> str | None:
    return _BY_SUFFIX.get(PurePosixPath(name).suffix.lower())


def pattern_outline(source: bytes, language: str) -> Outline:
    """The patterns see only declarations at or near the left margin."""
    text = _COMMENT.sub("", source.decode("utf-8-sig", errors="replace"))
    found = list(re.finditer(f"^{_LANGUAGES[language][1]}", text, re.MULTILINE))
    starts = [*(match.start() for match in found), len(text)]
    symbols = {
        match["name"]: Symbol(match["name"], _label(match), text.count("\n", match.start(), end))
        for match, end in zip(found, starts[1:], strict=True)
    }
    words = set(re.findall(r"\b[A-Za-z]\w*", text)) - symbols.keys()
    uses = sorted(f"{language}:{word}" for word in words)
    return Outline(language, source.count(b"\n"), list(symbols.values()), uses, is_program=bool(_MAIN.search(text)))


def _label(match: re.Match[str]) -> str:
    return f"{match['name']}()" if match["kind"] in _FUNCTIONS else f"{match['kind']} {match['name']}"
