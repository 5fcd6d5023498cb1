"""How findings look in the terminal."""

import itertools
import shutil
import textwrap
from collections.abc import Iterator, Sequence

from tfx_plugin.cli.output import style
from tfx_plugin.consensus.findings import Finding, Reproduction, Verdict
from tfx_plugin.consensus.voting import AGREED, group_of, is_open
from tfx_plugin.state.text import one_line, printable

_SECTIONS = {
    "Reproduced": "by a test that fails",
    "Agreed": "",
    "One reviewer": "no other vendor was asked",
    "Disputed": "reported by only one vendor: check before you act",
    "Fixed": "",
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
_TEST_LINES = 60
_OUTPUT_LINES = 12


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
    labels = {heading: heading.lower() for heading in _SECTIONS} | {"One reviewer": "from one reviewer"}
    counts = ", ".join(f"{sections.count(heading)} {label}" for heading, label in labels.items() if heading in sections)
    words = "needs changes" if verdict == "changes" else verdict
    return f"{style(words, _COLOURS[verdict], bold=True)}  {counts or 'no findings'}"


def _section(finding: Finding, alone: bool) -> str:
    group = group_of(finding)
    if alone and group == "disputed":  # 0.1.0 did not mark these.
        return "One reviewer"
    return "Agreed" if group in AGREED else group.replace("_", " ").capitalize()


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
    yield from _code_lines(finding.quote or "", _QUOTED_LINES)
    yield from _paragraph(finding.body)
    for source in finding.other_wordings:
        heading = " ".join(f"{source.reviewer}: {source.title}".split())
        yield from (_MARGIN + style(line, bold=True) for line in _wrapped(heading))
        yield from _paragraph(source.body)
    if finding.reproduction:
        yield from _reproduction_lines(finding.reproduction)
    yield from (_MARGIN + style(line, "yellow") for note in finding.notes for line in _wrapped(f"note: {note}"))


def _reproduction_lines(reproduction: Reproduction) -> Iterator[str]:
    if not reproduction.reproduced:
        yield from (_MARGIN + style(line, "yellow") for line in _wrapped(f"not reproduced: {reproduction.reason}"))
        return
    tests = ", ".join(reproduction.tests) or "a test"
    yield from (_MARGIN + style(line, "red") for line in _wrapped(f"reproduced by {tests}"))
    yield from _paragraph(reproduction.origin)
    for path, text in reproduction.files.items():
        yield _MARGIN + style(one_line(path, 300), "blue")
        yield from _code_lines(text, _TEST_LINES)
    if output := reproduction.output.strip("\n").splitlines()[-_OUTPUT_LINES:]:
        yield _MARGIN + style("the end of its output", dim=True)
        yield from _code_lines("\n".join(output), _OUTPUT_LINES)


def _code_lines(code: str, most: int) -> Iterator[str]:
    lines = textwrap.dedent(printable(code)).strip("\n").splitlines()
    for line in lines if len(lines) <= most else [*lines[: most - 1], "…"]:
        yield f"{_MARGIN}{style('│', dim=True)} {line if len(line) <= 200 else line[:199] + '…'}".rstrip()


def _paragraph(text: str) -> Iterator[str]:
    return ((_MARGIN + line).rstrip() for line in _wrapped(text))


def _brief_lines(finding: Finding) -> Iterator[str]:
    label = style(f"  {finding.id}".ljust(len(_MARGIN)), dim=True)
    yield label + one_line(finding.title, 80) + (style(f"  {_place(finding)}", dim=True) if finding.file else "")
    yield from (_MARGIN + one_line(f"{source.reviewer}: {source.title}", 80) for source in finding.other_wordings)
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
