"""Writes down what pytest and unittest find. Runs in the project's Python, 3.8 or newer, and imports little."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

DETAIL_LENGTH = 2000
UNITTEST_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
# Each of unittest's assertions, with arguments for which it has to fail.
FALSE_ASSERTIONS = {
    "fail": (),
    "assertTrue": (False,),
    "assertFalse": (True,),
    "assertIsNone": (1,),
    "assertIsNotNone": (None,),
    "assertIsInstance": (1, str),
    "assertIn": (1, [2]),
    "assertNotIn": (1, [1]),
    "assertRegex": ("a", "b"),
    "assertRaises": (KeyError, int),
    "assertRaisesRegex": (KeyError, "a", int),
    "assertDictEqual": ({1: 1}, {1: 2}),
    "assertSetEqual": ({1}, {2}),
    "assertTupleEqual": ((1,), (2,)),
    "assertMultiLineEqual": ("a", "b"),
    **dict.fromkeys(["assertListEqual", "assertSequenceEqual", "assertCountEqual"], ([1], [2])),
    **dict.fromkeys(["assertEqual", "assertAlmostEqual", "assertIs", "assertGreater", "assertGreaterEqual"], (1, 2)),
    **dict.fromkeys(["assertNotEqual", "assertIsNot", "assertLess"], (1, 1)),
    "assertLessEqual": (2, 1),
}


def install() -> None:
    sys.meta_path.insert(0, ImportWatcher({"_pytest.config": watch_pytest, "unittest.result": watch_unittest}))


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """A fault in reporting must not change how the tests end."""
    try:
        return function(*args)
    except Exception:
        return None


class ImportWatcher:
    """Calls a function on a module once the usual finders have loaded it."""

    def __init__(self, watchers: dict[str, Callable[[Any], None]]) -> None:
        self.watchers = watchers

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.watchers:
            return None
        watcher = self.watchers.pop(name)
        try:
            from importlib.util import find_spec

            spec: Any = find_spec(name)
        finally:
            self.watchers[name] = watcher
        # A loader that serves many modules, as a zip file's does, is left alone.
        if spec and getattr(spec.loader, "name", None) == name:
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                del spec.loader.exec_module
                load(module)
                quietly(watcher, module)

            spec.loader.exec_module = exec_module
        return spec


class Results:
    """One run of a runner. While it lasts TFX_RESULTS is unset, so runners that its tests start report nothing."""

    def __init__(self) -> None:
        import json

        self.dumps, self.pid = json.dumps, os.getpid()
        self.tests: dict[object, dict[str, object]] = {}
        self.disabled: set[str] = set()
        self.folder = os.environ.pop("TFX_RESULTS")
        self.path = os.path.join(self.folder, f"{time.time_ns() // 1000}-{self.pid}.jsonl")
        open(self.path, "x").close()
        drop_pytest_option()

    def add(self, key: object, outcome: str, detail: str, **names: object) -> None:
        if key not in self.tests or self.tests[key]["outcome"] != "failed":
            if len(detail) > 2 * DETAIL_LENGTH:
                detail = detail[:DETAIL_LENGTH] + detail[-DETAIL_LENGTH:]
            self.tests[key] = {"outcome": outcome, "detail": detail, **names}

    def finish(self) -> None:
        if os.getpid() == self.pid:
            os.environ["TFX_RESULTS"] = self.folder
            disabled = [{"disabled": name} for name in sorted({*self.disabled, *(quietly(try_unittest) or ())})]
            with open(self.path, "w", encoding="ascii", newline="\n") as file:
                file.writelines(self.dumps(line) + "\n" for line in [*self.tests.values(), *disabled, "end"])


def raises(function: Callable[..., Any], *args: Any) -> bool:
    try:
        function(*args)
    except BaseException:  # pytest's failures are not Exceptions.
        return True
    return False


def try_unittest() -> list[str]:
    """What no longer fails when it should. The code under test shares this process, and may have replaced it."""
    unittest: Any = sys.modules.get("unittest")
    if unittest is None:
        return []
    case = type("Canary", (unittest.TestCase,), {"runTest": lambda _: 1 / 0})()
    disabled = [name for name, args in FALSE_ASSERTIONS.items() if not raises(getattr(case, name), *args)]
    result = unittest.TestResult()
    case.run(result)
    return [f"unittest's {name}" for name in disabled + ([] if result.errors else ["way of running a test"])]


def try_pytest(session: Any) -> list[str]:
    pytest: Any = sys.modules["pytest"]
    # Without setup and reports, so that no fixture runs and no plugin records it.
    item = pytest.Function.from_parent(session, name="canary", callobj=lambda: 1 / 0)
    works = {
        "way of running a test": raises(item.runtest),
        "raises": raises(expect_error, pytest),
        "approx": pytest.approx(1) != 2,
    }
    return [f"pytest's {name}" for name in works if not works[name]]


def expect_error(pytest: Any) -> None:
    with pytest.raises(KeyError):
        pass


def begin() -> Results | None:
    return quietly(Results) if "TFX_RESULTS" in os.environ else None


def drop_pytest_option() -> None:
    option = os.environ.get("TFX_PYTEST_OPTION", "").strip()
    if option and option in os.environ.get("PYTEST_ADDOPTS", ""):
        rest = os.environ.pop("PYTEST_ADDOPTS").replace(option, "").strip()
        if rest:
            os.environ["PYTEST_ADDOPTS"] = rest


def watch_pytest(module: Any) -> None:
    get_config = module.get_config
    module.hookimpl(tryfirst=True)(PytestPlugin.pytest_sessionstart)  # Before xdist starts its workers.
    module.hookimpl(hookwrapper=True, trylast=True)(PytestPlugin.pytest_runtest_call)

    def with_plugin(*args: Any, **options: Any) -> Any:
        config = get_config(*args, **options)
        quietly(config.pluginmanager.register, PytestPlugin())
        return config

    module.get_config = with_plugin
    drop_pytest_option()


class PytestPlugin:
    results: Results | None = None
    root = ""
    has_raised = False

    def pytest_sessionstart(self, session: Any) -> None:
        if not hasattr(session.config, "workerinput"):
            self.root = str(getattr(session.config, "rootpath", None) or session.config.rootdir)
            self.results = begin()

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            quietly(self.add, report)

    def pytest_runtest_call(self) -> Any:
        self.has_raised = False
        self.has_raised = (yield).excinfo is not None

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if self.results and self.has_raised and report.passed and report.when == "call":
            self.results.disabled.add("pytest's report of a failed test")
        if report.failed or (not is_subtest and (report.skipped or (report.passed and report.when == "call"))):
            quietly(self.add, report)

    def pytest_sessionfinish(self, session: Any) -> None:
        if self.results:
            self.results.disabled.update(quietly(try_pytest, session) or ())
            quietly(self.results.finish)

    def add(self, report: Any) -> None:
        if self.results:
            file, _, name = report.nodeid.partition("::")
            if "@" in name and name.rfind("@") > name.rfind("]"):  # xdist appends the test's group.
                name = name.rpartition("@")[0]
            path = os.path.normpath(os.path.join(self.root, file))
            detail = str(report.longrepr) if report.failed else ""
            self.results.add(report.nodeid, report.outcome, detail, file=path, name=name)


def watch_unittest(module: Any) -> None:
    start = module.TestResult.startTestRun

    def startTestRun(result: Any) -> Any:
        results = begin()
        if results:
            quietly(UnittestWatcher, result, results)
        return start(result)

    module.TestResult.startTestRun = startTestRun


class UnittestWatcher:
    """Wraps the methods of one result, since a subclass need not call those of its base."""

    def __init__(self, result: Any, results: Results) -> None:
        self.result, self.results, self.started = result, results, 0
        for method in ("startTest", "stopTestRun", *UNITTEST_OUTCOMES):
            self.wrap(method)

    def wrap(self, method: str) -> None:
        original = getattr(self.result, method)

        def watched(*args: Any, **options: Any) -> Any:
            quietly(self.see, method, *args, *options.values())
            return original(*args, **options)

        setattr(self.result, method, watched)

    def see(self, method: str, test: Any = None, *others: Any) -> None:
        if method == "startTest":
            self.started += 1
        elif method == "stopTestRun":
            self.results.finish()
        elif method != "addSubTest" or others[-1] is not None:
            outcome, detail = UNITTEST_OUTCOMES[method], ""
            if outcome == "failed":
                detail = quietly(self.result._exc_info_to_string, others[-1], test) if others else "unexpected success"
            name, file = unittest_names(test.test_case if type(test).__name__ == "_SubTest" else test)
            self.results.add((self.started, name), outcome, detail or "", name=name, file=file, dotted=True)


def unittest_names(test: Any) -> tuple[str, str]:
    """The test's id and its file. For what could not be loaded or set up, the start of its tests' ids."""
    name, module = test.id(), type(test).__module__
    if module == "unittest.loader":
        name = test._testMethodName
        # Of a module that is named on the command line, the loader keeps only the last part.
        for word in sys.argv[1:]:
            parts = (word[:-3] if word.endswith(".py") else word).replace(os.sep, ".").strip(".").split(".")
            if word.endswith(".py") == os.path.exists(word) and name in parts and "discover" not in sys.argv:
                return ".".join(parts[: parts.index(name) + 1]), ""
        return name, ""
    if module == "unittest.suite":  # "setUpClass (module.Class)"
        name = name.partition("(")[2].rstrip(")")
        module = name if name in sys.modules else name.rpartition(".")[0]
    file = test._dt_test.filename if hasattr(test, "_dt_test") else getattr(sys.modules.get(module), "__file__", "")
    if file and name.partition(".")[0] == "__main__":
        name = os.path.splitext(os.path.basename(file))[0] + name[len("__main__") :]
    return name, os.path.abspath(file) if file else ""
