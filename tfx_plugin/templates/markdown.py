"""Keeping a model's words as text in a Markdown report."""

import re

_SPAN_OR_MARKUP = re.compile(r"(?P<span>(?<!`)`[^`\n]+`(?!`))|[\\`<\[]|^ {0,3}(?=[#~=])", re.MULTILINE)


def plain(text: str) -> str:
    """Simple code spans stay; HTML, links, images, headings and fences do not."""
    return _SPAN_OR_MARKUP.sub(lambda found: found["span"] or f"\\{found[0].strip()}", text)


def code(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"
