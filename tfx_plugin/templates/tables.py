"""A Markdown table that is also lined up in a terminal."""

from collections.abc import Sequence

from tfx_plugin.templates.markdown import plain


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    from rich.cells import cell_len

    cells = [[plain(cell).replace("|", r"\|") for cell in row] for row in (heading, *rows)]
    widths = [max(3, *map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
