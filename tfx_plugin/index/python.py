"""The outline of a Python file, from its syntax tree."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence

from tfx_plugin.index.outline import Outline, Symbol, first_sentence

LANGUAGE = "Python"
_LONGEST_IMPORT = 10


def outline(source: bytes, module: list[str]) -> Outline | None:
    """None if this Python cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return Outline(
        LANGUAGE,
        source.count(b"\n"),
        list({symbol.name: symbol for symbol in _symbols(tree)}.values()),
        sorted(set(_uses(tree, module))),
        summary=first_sentence(ast.get_docstring(tree) or ""),
        exports=_exports(tree),
        is_program=module[-1] == "__main__" or any(map(_is_main_guard, tree.body)),
    )


def module_of(path: str) -> list[str]:
    return path.removesuffix(".py").split("/")


def scopes(module: list[str]) -> set[str]:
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
