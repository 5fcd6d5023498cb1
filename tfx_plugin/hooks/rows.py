"""Fitting a row of coloured text to a terminal's width."""

from __future__ import annotations

PLAIN, BOLD, DIM, RED, GREEN, YELLOW, CYAN = "", "1", "2", "31", "32", "33", "36"


class Piece:
    """Where a row is too wide, the pieces that are most `spare` go first; those at 0 stay."""

    def __init__(self, text: str, colour: str = PLAIN, *, spare: int = 0) -> None:
        self.text, self.colour, self.spare = text, colour, spare


def draw(row: list[Piece], columns: int, *, coloured: bool) -> str:
    return "".join(
        f"\x1b[{piece.colour}m{piece.text}\x1b[0m" if coloured and piece.colour else piece.text
        for piece in _fit(row, columns)
    )


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def _fit(row: list[Piece], columns: int) -> list[Piece]:
    while sum(width(piece.text) for piece in row) > columns:
        most = max(piece.spare for piece in row)
        if not most:
            return _cut(row, columns)
        row = [piece for piece in row if piece.spare < most]
    return row


def _cut(row: list[Piece], columns: int) -> list[Piece]:
    kept: list[Piece] = []
    room = columns - 1
    for piece in row:
        text = piece.text
        while width(text) > room:
            text = text[:-1]
        if text != piece.text:
            # Half of "31%" would read as another figure.
            return [*kept, Piece("…" if piece.text.endswith("%") else f"{text}…", piece.colour)]
        kept.append(piece)
        room -= width(text)
    return kept


def _cells(character: str) -> int:
    if character <= "·":
        return 1
    import unicodedata

    if character == "\ufe0f":  # It turns the narrow symbol before it into a wide emoji.
        return 1
    # Korean from macOS comes decomposed, and a syllable's vowel and final take no cells of their own.
    if unicodedata.category(character) in ("Mn", "Me", "Cf") or "\u1160" <= character <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
