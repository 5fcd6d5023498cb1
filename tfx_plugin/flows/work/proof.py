"""What a result does not prove, said in its notices."""

import re
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.runs.records import Request, RunRecord
from tfx_plugin.state import files
from tfx_plugin.state.text import some_of

_TEST_FILE = r"""(?x)
      (^|/) (?i: tests? | specs? | __tests__ | __snapshots__ | testdata | e2e ) /
    | (^|/) ( test[_-][^/]* | tests?\.\w+ | conftest\.py | pytest\.ini | (jest|vitest|playwright)\.config\.\w+ ) $
    | [._-] (test|spec)s? \.\w+ $
    | [a-z0-9] (Test|Spec)s? \.\w+ $
"""
# A file, what it must contain, and the command that this points to. The first that fits wins.
_TEST_COMMANDS = (
    ("Makefile", r"(?m)^test\s*:", "make test"),
    ("pnpm-lock.yaml", "", "pnpm test"),
    ("yarn.lock", "", "yarn test"),
    ("package.json", r'"test"\s*:\s*"(?!echo)', "npm test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("mix.exs", "", "mix test"),
    (".rspec", "", "bundle exec rspec"),
    ("uv.lock", 'name = "pytest"', "uv run pytest"),
    ("pyproject.toml", "pytest", "python3 -m pytest"),
    ("test*.py", r"unittest\.TestCase", "python3 -m unittest"),
    ("tests/test*.py", r"unittest\.TestCase", "python3 -m unittest discover -s tests"),
    ("test*.py", "", "python3 -m pytest"),
    ("tests/test*.py", "", "python3 -m pytest"),
)


def is_test_file(path: str) -> bool:
    return re.search(_TEST_FILE, path) is not None and not path.startswith("openspec/")


def suggest_check(*folders: Path) -> str | None:
    for folder in folders:
        for pattern, content, command in _TEST_COMMANDS:
            file = next(folder.glob(pattern), None)
            if file and file.is_file() and re.search(content, files.head(file, 2**20)[0]):
                return command
    return None


def caveats(record: RunRecord, request: Request, *, succeeded: bool) -> Iterator[str]:
    if request.access == "read":
        if record.changed:
            yield f"files changed during this read-only run, by you or against its rules: {some_of(record.changed)}"
        return
    if tests := [path for path in record.changed if is_test_file(path)]:
        yield f"test files changed, so see that they still test the same: {some_of(tests)}"
    if succeeded and not (record.changed or record.branches):
        yield "no file was changed"
    if succeeded and request.check is None:
        command = suggest_check(Path(request.cwd), Path(record.root))
        yield f"unverified, as no check ran; to prove the work, pass --check '{command or 'YOUR TEST COMMAND'}'"
