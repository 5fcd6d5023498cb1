"""Where a queue's tasks come from: a Markdown list, plain lines, or GitHub issues."""

import hashlib
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfx_plugin.git.commits import current_branch
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.text import counted, one_line
from tfx_plugin.steps.github import github_of

MAX_TASKS = 200

_ITEM = re.compile(r"(?:[-*+•–]|\d{1,9}[.)])(?:\s+|$|(?=\[[ xX]?\]))")
_BOX = re.compile(r"\[\s*([xX✓✔-]?)\s*\](?:\s+|$)")
_HEADING = re.compile(r"#{1,6}(\s|$)")
_RULE = re.compile(r"([-*_=])(?: ?\1){2,}$")
_FENCE = re.compile(r"(`{3,}(?!.*`)|~{3,})")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FRONT_MATTER = re.compile(r"(?s)\A---\n[\w-]+:.*?\n---\n")


@dataclass(frozen=True)
class Task:
    text: str
    issue: int | None = None

    @property
    def key(self) -> str:
        """What makes it the same task the next time, wherever it stands in the list."""
        name = f"#{self.issue}" if self.issue else " ".join(["text", *unicodedata.normalize("NFC", self.text).split()])
        return hashlib.sha256(name.encode()).hexdigest()[:24]


@dataclass
class _Block:
    """A line that is not indented, with the lines that belong to it."""

    number: int
    indent: int
    is_item: bool
    first: str
    rest: list[str] = field(default_factory=list)


def parse_list(text: str, source: str) -> tuple[list[Task], list[str]]:
    """The tasks that are not ticked, and notices about what was passed over."""
    if re.search(r"[\x00-\x08\x0e-\x19]", text):
        raise Misuse(f"{source} is not a text file", fix="save the list as UTF-8 text")
    text = _COLOUR.sub("", text)
    blocks = list(_blocks(re.sub(r"\r\n?", "\n", text).rstrip("\x1a"), source))
    items = [block for block in blocks if block.is_item]
    notices, tasks, ticked = [], [], 0
    if items and (prose := [block for block in blocks if not block.is_item]):
        lines = ", ".join(str(block.number) for block in prose[:10]) + ", …" * (len(prose) > 10)
        notices.append(f"only list items are tasks, so this text of {source} was passed over: line {lines}")
    for block in items or blocks:
        box = _BOX.match(block.first)
        title = block.first[box.end() :] if box else block.first
        if box and box[1]:
            ticked += 1
        elif task := f"{title}\n{textwrap.dedent(chr(10).join(block.rest))}".strip():
            tasks.append(Task(task))
    if not tasks:
        why = f"its {counted(ticked, 'item')} {'is' if ticked == 1 else 'are all'} ticked" if ticked else "it is empty"
        raise Misuse(f"{source} has no task: {why}", fix="write one task on each line, or as `- [ ] task`")
    return tasks, notices


def _blocks(text: str, source: str) -> Iterator[_Block]:
    if front := _FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    block: _Block | None = None
    closer, opened, follows_text = "", 0, False
    for number, raw in enumerate(text.split("\n"), start=1):
        line, wide = raw.strip(), raw.expandtabs(4)
        indent = len(wide) - len(wide.lstrip())
        if closer == "-->" or (not closer and line.startswith("<!--")):
            closer, opened = "" if "-->" in line else "-->", opened if closer else number
            continue
        item, fence = _ITEM.match(line), _FENCE.match(line)
        # A list under a sentence such as "To do:" is often indented, and the sentence is no task.
        is_under_text = block and not block.is_item and not any(block.rest)
        opens_list = item and block and is_under_text and (_BOX.match(line[item.end() :]) or block.first.endswith(":"))
        is_inside = block and indent > block.indent + bool(item and block.is_item) and not opens_list
        if closer or fence or is_inside or not line:
            if closer and line.startswith(closer):
                closer = ""
            elif fence and not closer:
                closer, opened = fence[1], number
            if block:
                block.rest.append(raw.rstrip())
        elif _HEADING.match(line) or _RULE.match(line):
            is_underlined = _RULE.match(line) and follows_text and block and not (block.is_item or block.rest)
            if block and not (is_underlined and (line[0] == "=" or block.number == 1)):
                yield block
            block = None
        elif block and block.is_item and follows_text and not item and not _BOX.match(line):
            block.rest.append(line)  # As in Markdown, a wrapped line need not be indented.
        else:
            if block:
                yield block
            block = _Block(number, indent, bool(item or _BOX.match(line)), line[item.end() :] if item else line)
        follows_text = bool(line)
    if closer:
        raise Misuse(f"what line {opened} of {source} opens is never closed", fix=f"end it with {closer}")
    if block:
        yield block


def from_issues(root: Path, numbers: Sequence[int], label: str | None) -> list[Task]:
    numbers = list(dict.fromkeys(numbers))
    require_few(len(numbers))
    github = github_of(root, current_branch(root))
    issues = [github.issue(number) for number in numbers]
    if label is not None:
        if not (label.strip() and (labelled := github.labelled(label, MAX_TASKS + 1))):
            raise Misuse(f"no open issue has the label '{label}'", fix="`gh label list` shows the labels")
        issues += labelled
    return [Task(issue.text, issue.number) for issue in issues]


def distinct(tasks: Sequence[Task], notices: list[str]) -> list[Task]:
    known: dict[str, Task] = {}
    for task in tasks:
        if task.key in known and not task.issue:
            notices.append(f"'{one_line(task.text, 60)}' is listed again, and is done once")
        known.setdefault(task.key, task)
        require_few(len(known))
    return list(known.values())


def require_few(count: int) -> None:
    if count > MAX_TASKS:
        raise Misuse(f"there are over {MAX_TASKS} tasks", fix="split them among several queues")
