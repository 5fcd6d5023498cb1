"""Which symbols matter most."""

import math
from collections import Counter
from collections.abc import Mapping

from tfx_plugin.index import python
from tfx_plugin.index.files import is_test
from tfx_plugin.index.outline import Outline, Symbol

# A library's users are in other repositories.
_USES_OF_A_PUBLIC_NAME = 10


def ranked(project: str, outlines: Mapping[str, Outline]) -> list[tuple[str, Symbol]]:
    """Symbols with their files, by how many other files use them, weighted by the logarithm of their length."""
    users = Counter(use for outline in outlines.values() for use in outline.uses)
    for name, exports in python.public_names(outlines):
        package = python.module_of(f"{project}/{name}")[-2]
        users.update({f"{package}:{export}": _USES_OF_A_PUBLIC_NAME for export in exports})
    defined = []
    for name, outline in outlines.items():
        is_python = outline.language == python.LANGUAGE
        scopes = python.scopes(python.module_of(f"{project}/{name}")) if is_python else {outline.language}
        for symbol in [] if is_test(name) else outline.symbols:
            defined.append((name, symbol, [use for scope in scopes if (use := f"{scope}:{symbol.name}") in users]))
    # Symbols that one use could mean share it.
    meanings = Counter(use for _, _, uses in defined for use in uses)

    def weight(symbol: Symbol, uses: list[str]) -> float:
        return (1 + math.fsum(users[use] / meanings[use] for use in uses)) * math.log2(2 + symbol.lines)

    return [(name, symbol) for name, symbol, _ in sorted(defined, key=lambda entry: -weight(*entry[1:]))]
