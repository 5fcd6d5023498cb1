"""Reading JUnit XML: at the path that a project configures, and from a pytest that could not load the reporter."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from tfx_plugin.checks.cases import Case, Outcome, Unreadable

MAX_NAME_PARTS = 40
MAX_ELEMENTS = 2_000_000


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        # Entities can expand a small file to any size, and no runner declares one.
        raise Unreadable("the JUnit report is malformed: it has a DOCTYPE")


def short_names(cases: Iterable[Case]) -> set[str]:
    """What JUnit writers would call tests that another reporter has told of."""
    names = set()
    for case in cases:
        name = case.id.rpartition("::")[2]
        names |= {name, name.replace(" > ", " "), name.rpartition(" > ")[2], name.rpartition(".")[2]}
        names.add(case.id.partition("::")[2])
    return names


def new_cases(content: bytes, tree: Path, known: set[str]) -> list[Case]:
    """None of them, if the file mostly repeats the `known` tests: it is then the same run in other words."""
    cases, repeated = [], 0
    for group, element in _testcases(content):
        name = element.get("name", "").strip()
        repeated += name in known
        test = "::".join(filter(None, [element.get("classname", group).strip(), name]))
        cases.append(Case(test.replace(f"{tree}{os.sep}", ""), *_outcome(element), element.get("file", "")))
    return [] if repeated * 2 > len(cases) else cases


def pytest_cases(content: bytes, tree: Path) -> list[Case]:
    """With pytest's node ids, which its XML has turned into dotted names."""

    @functools.cache
    def locate(dotted: str) -> tuple[str, list[str]]:
        parts = dotted.split(".", MAX_NAME_PARTS)
        for length in range(len(parts), 0, -1):
            if os.path.isfile(tree / (file := "/".join(parts[:length]) + ".py")):
                return file, parts[length:]
        return "", [dotted]

    cases: dict[str, Case] = {}
    for _, element in _testcases(content):
        names = [name for name in (element.get("classname"), element.get("name")) if name]
        file, classes = locate(names[0])
        test = "::".join(filter(None, [file, *classes, *names[1:]])).replace(str(tree), ".")
        # A test that fails, and then fails to tear down, is written twice.
        if test not in cases or cases[test].outcome != "failed":
            cases[test] = Case(test, *_outcome(element), file)
    return list(cases.values())


def _testcases(content: bytes) -> Iterator[tuple[str, ElementTree.Element]]:
    """Each test, with the name of its suite."""
    if content.count(b"<") > MAX_ELEMENTS:
        raise Unreadable(f"the JUnit report has more than {MAX_ELEMENTS} tags")
    try:
        root = ElementTree.fromstring(content, ElementTree.XMLParser(target=_NoDoctype()))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise Unreadable(f"the JUnit report is malformed or cut short: {str(error)[:100]}") from None
    if not re.fullmatch(r"(\{.*\})?testsuites?", root.tag):
        raise Unreadable("the JUnit report is malformed: it has no test suite")
    for suite in root.iter():
        for element in suite:
            # pytest leaves a case with no name for the test in which it was told to exit.
            if element.tag.rpartition("}")[2] == "testcase" and element.get("name"):
                yield suite.get("name", ""), element


def _outcome(testcase: ElementTree.Element) -> tuple[Outcome, str]:
    children = {child.tag.rpartition("}")[2]: child for child in reversed(testcase)}
    if (failure := children.get("failure", children.get("error"))) is not None:
        message, text = failure.get("message", ""), failure.text or ""
        return "failed", text if message[:100] in text else f"{message}\n{text}"
    if "skipped" in children or testcase.get("status") in ("notrun", "skipped", "disabled"):
        return "skipped", ""
    return "passed", ""
