"""Keeping a model's words as text in a Markdown report."""

import re

_SPAN_OR_MARKUP = re.compile(r"(?P<span>(?<!`)`[^`\n]+`(?!`))|[\\`<\[]|^ {0,3}(?=[#~=])", re.MULTILINE)
_CODE_BLOCK = re.compile(r"(^```[a-z]*\n(?:(?!```).)*\n```$)", re.MULTILINE | re.DOTALL)


def plain(text: str, *, with_blocks: bool = False) -> str:
    """Simple code spans stay; HTML, links, images and headings do not. Closed fences may, where text starts a line."""
    if with_blocks:
        return "".join(part if n % 2 else plain(part) for n, part in enumerate(_CODE_BLOCK.split(text)))
    return _SPAN_OR_MARKUP.sub(lambda found: found["span"] or f"\\{found[0].strip()}", text)


def code(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"
