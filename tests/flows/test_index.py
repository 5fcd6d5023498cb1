import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfx_plugin.index import files, sources
from tfx_plugin.index.outline import language_of, pattern_outline, python_outline
from tfx_plugin.index.page import build_map
from tfx_plugin.state.errors import Misuse

SHOP = {
    "pyproject.toml": '[project]\ndescription = "Sells things."\nscripts.shop = "shop.cli:main"\n',
    "package.json": json.dumps({"scripts": {"lint": "eslint --token hunter2"}}),
    "Makefile": "CC := cc\n.PHONY: test\ntest: build\n\tpytest\n",
    "src/shop/__init__.py": '"""The shop."""\n',
    "src/shop/archive.py": "class Cart: ...\nclass Path: ...\n",
    "src/shop/cart.py": '"""What is being bought. And more."""\nclass Cart: ...\ndef _hidden(): ...\n',
    "src/shop/tax.py": "from .cart import Cart\nfrom pathlib import Path\ndef rate(): ...\n",
    "src/shop/cli.py": "from shop import cart, tax as t\nfrom pathlib import Path\ncart.Cart(t.rate())\n",
    "tests/test_cart.py": "import shop.cart\nfrom pathlib import Path\nclass TestCart(shop.cart.Cart): ...\n",
}
KEY = "ghp_" + "a1" * 18


def test_the_map_has_each_part_and_ranks_by_what_other_files_really_use(home):
    home.commit(SHOP)
    head, symbols = build_map(home.repo).text.split("most used first\n")
    for line in ("Sells things.", "shop: shop.cli:main", "npm run: lint", "make: test", "src/shop/ (5) The shop."):
        assert line in head.splitlines()
    assert symbols.splitlines() == [
        *("src/shop/cart.py: What is being bought.", "  class Cart"),
        *("src/shop/tax.py:", "  rate()"),
        *("src/shop/archive.py:", "  class Cart, class Path"),
    ]


def test_files_saved_on_windows_give_the_same_map(home):
    home.commit(SHOP)
    clean = build_map(home.repo).text
    home.commit({name: "\ufeff" + text.replace("\n", "\r\n") for name, text in SHOP.items()})
    assert build_map(home.repo).text == clean


def test_only_what_changed_is_read_again_and_the_repository_is_left_alone(home):
    home.commit(SHOP)
    first, second = build_map(home.repo), build_map(home.repo)
    assert (first.refreshed, second.refreshed, second.text) == (6, 0, first.text)
    assert not home.git("status", "--porcelain", "--ignored")

    home.write(home.repo / "src/shop/tax.py", "def levy(): ...\n")
    (home.repo / "src/shop/archive.py").unlink()
    third = build_map(home.repo)
    assert third.refreshed == 1
    assert [name in third.text for name in ("levy()", "rate()", "archive")] == [True, False, False]


@pytest.mark.parametrize("in_git", [True, False])
def test_nothing_ignored_secret_or_linked_reaches_the_map_or_its_cache(home, in_git):
    leak = "class Leak: ...\n"
    home.commit({"a.py": f'"""Uses {KEY}."""\nclass Fine: ...', "leak.py": leak, "moved/b.py": "", ".aws/c.py": leak})
    home.commit({".gitignore": "leak*\n", "secrets.json": "{}", "b.js": f"export const key = '{KEY}'"})
    outside = home.write("outside/b.py", leak)
    (home.repo / "link.py").symlink_to(outside)
    (home.repo / "moved").rename(home.root / "gone")
    (home.repo / "moved").symlink_to(outside.parent)
    if not in_git:
        (home.repo / ".git").rename(home.root / "git")

    text = build_map(home.repo).text
    [cache] = home.path.glob(".claude/cache/triflux/index/*")

    assert "class Fine" in text
    assert not [word for word in ("Leak", "leak", "secrets", ".aws", KEY) if word in text + cache.read_text()]


def test_an_odd_tree_is_mapped_and_what_was_not_read_is_counted(home):
    odd = {"old.py": "print 'a'", "nul.py": "\0", "deep.py": "a" + ".b" * 100_000, "big.py": "#" * 1_000_001}
    home.commit({**odd, "\x1b[2J\n.py": "class Odd: ...", "package.json": "[", "pipe.py": ""})
    home.write(home.repo / os.fsdecode(b"\xff.go"), b"func Bad\xff(")
    (home.repo / "pipe.py").unlink()
    os.mkfifo(home.repo / "pipe.py")
    drawn = build_map(home.repo)
    assert drawn.left_out == 4
    assert "not parsed: 4." in drawn.text
    assert "package.json could not be parsed" in drawn.text
    assert "class Odd" in drawn.text
    assert drawn.text.replace("\n", "").isprintable()


def test_a_huge_tree_is_cut_or_refused(home, monkeypatch):
    home.commit(SHOP)
    monkeypatch.setattr(sources, "MAX_BYTES", 100)
    assert build_map(home.repo).source_bytes <= 100
    monkeypatch.setattr(files, "MAX_FILES", 5)
    for folder, message in ((home.repo, "over 5 files"), (home.path, "home folder")):
        with pytest.raises(Misuse, match=message):
            build_map(folder)


@pytest.mark.parametrize("budget", [200, 333, 3000])
def test_the_map_fills_its_budget_and_no_more(home, budget):
    home.commit({f"꾸러미{n}/m.py": f'"""{"설명 " * 9}"""\nclass 가{n}: ...\ndef f(): ...' for n in range(120)} | SHOP)
    drawn = build_map(home.repo, budget)
    assert budget - 50 < len(drawn.text.encode()) / 3 <= drawn.tokens <= budget


@pytest.mark.parametrize(
    ("name", "source", "labels"),
    [
        ("a.ts", "export default class A {}\nexport async function b() {}\nconst c = 1", ["class A", "b()"]),
        ("a.go", "type A struct {}\nfunc B() {}\nfunc c() {}\nfunc (a A) D() {}", ["type A", "B()"]),
        ("a.rs", "pub struct A;\npub(crate) async fn b() {}\nfn c() {}", ["struct A", "b()"]),
        ("A.java", "// class No\npublic final class A {}", ["class A"]),
        ("a.kt", "enum class A\nfun b() {}", ["class A", "b()"]),
        ("a.cs", "namespace N {\n    public sealed record A;\n}", ["record A"]),
        ("a.swift", "public protocol A {}", ["protocol A"]),
        ("a.php", "<?php\ntrait A {}", ["trait A"]),
        ("a.rb", "module A\n  class A::B", ["module A", "class B"]),
        ("a.c", "struct a {\n};\nconst char *b(int x) {\n  return c(x);\n}\nstatic int d(void);", ["struct a", "b()"]),
    ],
)
def test_other_languages_by_their_patterns(name, source, labels):
    outline = pattern_outline(source.encode(), language_of(name))
    assert [symbol.label for symbol in outline.symbols] == labels


@settings(max_examples=50)
@given(st.lists(st.sampled_from([b"class A", b"from .. import a", b"a.b", b":", b" ", b"\n", b"(", b"\xff", b"..."])))
def test_any_source_has_an_outline_or_none(pieces):
    source = b"".join(pieces)
    for outline in filter(None, (python_outline(source, ["a"]), pattern_outline(source, "C/C++"))):
        assert all(symbol.name.encode() in source for symbol in outline.symbols)


def test_a_worker_gets_the_map_only_when_asked(tfx, models):
    tfx("auto", "explain add", "--cli", "codex")
    assert "Map of" not in models.codex.requests[-1].prompt
    tfx("auto", "explain add", "--cli", "codex", "--index", "--context", "Mind this.")
    assert f"<context>\nMind this.\n\n{tfx('index')['text']}\n</context>" in models.codex.requests[-1].prompt
