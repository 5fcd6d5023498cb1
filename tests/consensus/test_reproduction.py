"""Which failures of a test show a finding."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.consensus.findings import Finding, Source
from tfx_plugin.consensus.reproduction import why_not_shown


def claim(title="The average is wrong", file="src/shop.py", other=""):
    return Finding(title, file=file, id="1", votes=1, standing="disputed", sources=[Source("codex", 0, other)])


DIVIDES = "E       ZeroDivisionError: division by zero\n\nsrc/shop.py:9: ZeroDivisionError"
GO_PANIC = "    shop_test.go:5: start\npanic: runtime error: integer divide by zero\n\t/w/shop.go:9 +0x1d"


@pytest.mark.parametrize(
    ("finding", "test", "detail"),
    [
        (claim(), "t.py::test_a", ">       assert f() == 3\nE       assert 2 == 3\n\nt.py:4: AssertionError"),
        (claim(), "t.py::test_a", "E       Failed: DID NOT RAISE <class 'KeyError'>"),
        (claim(), "t.Cart.test_a", "Traceback (most recent call last):\n  ...\nAssertionError: 2 != 3"),
        (claim(), "a.test.js::adds", "AssertionError [ERR_ASSERTION]: 2 == 3\n    at a.test.js:4:3"),
        (claim(), "a.test.js::adds", "Error: expect(received).toBe(expected)"),
        (claim(), "m/shop::TestA", "shop_test.go:8: got 2, want 3"),
        (claim(), "tests/a.rs::adds", "thread 'adds' panicked at tests/a.rs:3:5:\nwrong total"),
        (claim("ZeroDivisionError for no prices"), "t.py::test_a", DIVIDES),
        (claim(other="It raises ZeroDivisionError"), "t.py::test_a", DIVIDES),
        (claim("A TypeError", "lib/shop.ts"), "a.test.js::b", "TypeError: no\n    at f (/w/dist/shop.js:4:3)"),
        (claim("It panics", "shop.go"), "m/shop::TestA", GO_PANIC),
        (claim("ImportError on first use"), "t.py::test_a", "src/shop.py:3: in f\nE   ImportError: no name 'g'"),
    ],
)
def test_an_assertion_or_the_claimed_error_shows_it(finding, test, detail):
    assert why_not_shown(finding, test, detail) is None


@pytest.mark.parametrize(
    ("finding", "test", "detail", "why"),
    [
        (claim(), "tests/test_a.py", "E   assert 1 == 2", "cannot be loaded"),
        (claim(), "tests.test_a", "ImportError: Failed to import test module: a\nAssertionError", "cannot be loaded"),
        (claim(), "t.Cart", "AssertionError: in setUpClass", "cannot be loaded"),
        (claim(), "m/shop", "./shop_test.go:3:2: undefined: Total", "cannot be loaded"),
        (claim(), "t.py::test_a", "E       fixture 'cart' not found", "cannot be loaded"),
        (claim(), "t.py::test_a", "E   ModuleNotFoundError: No module named 'shp'", "import"),
        (claim(), "t.py::test_a", "E   ImportError: no\n\nDuring handling\nE   Failed: missing", "import"),
        (claim("An ImportError"), "t.py::test_a", "E   ImportError: no\n\ntest_shop.py:2: ImportError", "import"),
        (claim(), "a.test.js::b", "Error: Cannot find module './shp'", "import"),
        (claim(), "t.py::test_a", DIVIDES, "neither"),
        (claim(), "t.py::test_a", ">       assert totl() == 3\nE       NameError: name 'totl'", "neither"),
        (claim("A TypeError"), "t.py::test_a", "E   TypeError: f() takes 1\n\ntest_shop.py:4: TypeError", "neither"),
        (claim("Error in the total", "shop.js"), "a.test.js::b", "Error: boom\n    at f (shop.js:4:3)", "neither"),
        (claim("A TypeError", "index.js"), "a.js::b", "TypeError: no\n at f (node_modules/x/index.js:4:3)", "neither"),
        (claim("A KeyError", "a/__init__.py"), "t.py::b", "/lib/python3/re/__init__.py:4:\nE   KeyError: 1", "neither"),
        (claim(file="shop.go"), "m/shop::TestA", GO_PANIC, "neither"),
    ],
)
def test_a_broken_test_does_not(finding, test, detail, why):
    assert why in why_not_shown(finding, test, detail)


@given(st.text(), st.text(), st.text())
def test_nothing_shows_it_from_a_file_that_does_not_load(title, file, detail):
    assert why_not_shown(claim(title, file), "tests/test_a.py", detail)
