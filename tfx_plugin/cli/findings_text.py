"""How findings look in the terminal."""

import itertools
import shutil
import textwrap
from collections.abc import Iterator, Sequence

from tfx_plugin.cli.output import style
from tfx_plugin.consensus.findings import Finding, Verdict
from tfx_plugin.consensus.voting import AGREED, is_open
from tfx_plugin.state.text import one_line, printable

_SECTIONS = {
    "Agreed": "",
    "Found": "by a single reviewer",
    "Disputed": "reported by only one vendor: check before you act",
    "Fixed": "since the last review",
    "Unfounded": "not supported by the code",
    "Dismissed": "",
}
_COLOURS = {
    "critical": "magenta", "high": "red", "medium": "yellow", "low": "cyan",
    "approve": "green", "changes": "red", "incomplete": "yellow",
}  # fmt: skip
_MARGIN = " " * 12
_MAX_WIDTH = 110
_QUOTED_LINES = 6


def findings_text(findings: Sequence[Finding], *, alone: bool = False) -> str:
    """Ranked findings under their headings: open ones in full, and the others briefly."""
    blocks = []
    for heading, hint in _SECTIONS.items():
        if members := [finding for finding in findings if _section(finding, alone) == heading]:
            head = style(f"{heading} ({len(members)})", bold=True) + (style(f"  {hint}", dim=True) if hint else "")
            if is_open(members[0]):
                blocks += [head, *("\n".join(_full_lines(finding)) for finding in members)]
            else:
                blocks.append("\n".join([head, *itertools.chain.from_iterable(map(_brief_lines, members))]))
    return "\n\n".join(blocks) or "No findings."


def verdict_text(verdict: Verdict, findings: Sequence[Finding], *, alone: bool = False) -> str:
    """The verdict, and how many findings are under each heading."""
    sections = [_section(finding, alone) for finding in findings]
    counts = ", ".join(f"{sections.count(heading)} {heading.lower()}" for heading in _SECTIONS if heading in sections)
    words = "needs changes" if verdict == "changes" else verdict
    return f"{style(words, _COLOURS[verdict], bold=True)}  {counts or 'no findings'}"


def _section(finding: Finding, alone: bool) -> str:
    if finding.history == "fixed":
        return "Fixed"
    if alone and finding.standing == "disputed":
        return "Found"
    return "Agreed" if finding.standing in AGREED else finding.standing.capitalize()


def _full_lines(finding: Finding) -> Iterator[str]:
    severity = style(f"  {finding.severity}".ljust(len(_MARGIN)), _COLOURS[finding.severity], bold=True)
    yield severity + f"\n{_MARGIN}".join(style(line, bold=True) for line in _wrapped(" ".join(finding.title.split())))
    reviewers = ", ".join(dict.fromkeys(source.reviewer for source in finding.sources))
    facts = [
        f"unanimous: {reviewers}" if finding.standing == "unanimous" else reviewers,
        *(["still open"] if finding.history == "open" else []),
        f"id {finding.id}",
    ]
    place = f"{style(_place(finding), 'blue')}  " if finding.file else ""
    yield _MARGIN + place + style(one_line(" · ".join(facts), 300), dim=True)
    quoted = textwrap.dedent(printable(finding.quote or "")).strip("\n").splitlines()
    for line in quoted if len(quoted) <= _QUOTED_LINES else [*quoted[: _QUOTED_LINES - 1], "…"]:
        yield f"{_MARGIN}{style('│', dim=True)} {line if len(line) <= 200 else line[:199] + '…'}"
    yield from ((_MARGIN + line).rstrip() for line in _wrapped(finding.body))
    yield from (_MARGIN + style(line, "yellow") for note in finding.notes for line in _wrapped(f"note: {note}"))


def _brief_lines(finding: Finding) -> Iterator[str]:
    label = style(f"  {finding.id}".ljust(len(_MARGIN)), dim=True)
    yield label + one_line(finding.title, 80) + (style(f"  {_place(finding)}", dim=True) if finding.file else "")
    yield from (_MARGIN + style(line, dim=True) for note in finding.notes for line in _wrapped(note))


def _place(finding: Finding) -> str:
    return one_line(f"{finding.file}:{finding.line}" if finding.line else f"{finding.file}", 300)


def _wrapped(text: str) -> Iterator[str]:
    width = max(40, min(shutil.get_terminal_size((_MAX_WIDTH, 0)).columns, _MAX_WIDTH) - len(_MARGIN))
    for line in printable(text).strip().splitlines():
        if len(line) <= width:
            yield line
        else:
            yield from textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
