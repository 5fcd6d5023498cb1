"""Every Markdown page shows only commands and skills that exist, and links only to what is there."""

import functools
import re
import shlex
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from rig.command_line import parse, parse_mention
from rig.home import PROJECT
from tfx_plugin.templates.catalog import catalog

PAGES = sorted(path for folder in (".", "docs", "agents", "skills/*") for path in PROJECT.glob(f"{folder}/*.md"))
# It starts a line or column, or follows a prompt, `$(` or a pipe. It ends at a comment, a pipe or the next column.
COMMAND = re.compile(
    r"""(?:^ *(?:[$!] )?|\$\(|[ |&·] )(?:bin/)?tfx((?:-live)? (?:"[^"]*"|'[^']*'|(?! [ #<>|&·]|\)).)+)"""
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))


@functools.cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def commands(code):
    """The words of each command. A synopsis's [OPTIONAL] word counts as given, and its … as nothing."""
    for line in code.replace("\\\n", "").splitlines():
        for found in COMMAND.findall(line):
            yield [word.strip("[]") for word in shlex.split(found.removeprefix("-")) if word != "…"]


def shown(page):
    """Each piece of code, with the parser for it."""
    for token in tokens(page):
        if token.type == "code_inline":
            yield token.content, parse_mention
        elif token.type == "fence":
            yield token.content, parse
            yield "\n".join(re.findall(r"`(.+?)`", token.content)), parse_mention


def anchors(page):
    found = tokens(page)
    headings = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    addresses = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(page))
    for address in map(urlsplit, filter(None, addresses)):
        if not address.scheme:
            yield (page.parent / unquote(address.path or page.name)).resolve(), unquote(address.fragment)


@each_page
def test_every_command_parses(page):
    refused = []
    for code, read in shown(page):
        for words in commands(code):
            try:
                read(words)
            except click.UsageError as error:
                refused.append(f"tfx {shlex.join(words)}: {error.format_message()}")
    assert refused == []


@pytest.mark.parametrize(
    "code",
    [
        "tfx atuo x",
        "$ tfx auto 'a # b' --chek true  # a comment",
        "tfx auto x --mode slow",
        "tfx tx shut",
        "tfx multi x --agent codex",
        "tfx remote --hots box",
        "tfx-live ask --sesion a hello",
        'echo "$(tfx index --size 9)"',
    ],
)
def test_a_wrong_command_is_found_and_refused(code):
    [words] = commands(code)
    with pytest.raises(click.UsageError):
        parse_mention(words)


def test_every_skill_that_is_named_exists():
    named = {name for page in PAGES for name in re.findall(r"(?m)(?:^|[ `])/(tfx-[\w-]+)", page.read_text())}
    assert named and named <= {skill.name for skill in catalog()}


@each_page
def test_every_link_leads_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PROJECT.glob("docs/*.md")) <= {target for target, _ in links(PROJECT / "README.md")}
