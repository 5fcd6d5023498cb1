"""Judging work by the check, and saying what a result does not prove."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.process import COMMAND_NOT_FOUND
from tfx_plugin.runs.records import Check, CheckResult, Request, RunRecord
from tfx_plugin.runs.run import NotDone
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

_EVIDENCE_BYTES = 8000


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


@dataclass(frozen=True)
class AttemptFailure:
    reason: str
    evidence: str
    fix: str


Judge = Callable[[str], AttemptFailure | None]
"""Looks at the work as it stands; its argument sets its steps apart from those of its other calls."""


def check_judge(ctx: RunContext, check: Check | None) -> Judge:
    def judge(label: str) -> AttemptFailure | None:
        if check is None:
            return None
        run, step = ctx.run, f"check-{label}"

        def check_now() -> CheckResult:
            ctx.tree.is_unproven = False
            return ctx.check(step, check)

        result = run.step(step, CheckResult, check_now)
        if run.worker is None:
            run.update(check=result, verified=result.passed)
        if result.passed:
            return None
        # Whole lines only, so that a timing that grows by a digit does not change how the evidence begins.
        output = files.last_lines(Path(result.log_path), _EVIDENCE_BYTES)
        if result.exit_code == COMMAND_NOT_FOUND:
            message = "the check could not run: " + output.rpartition("\n")[2]
            fix = f"correct it with `tfx reply {run.id} continue --check …`"
            if run.request.worktrees:
                fix = (
                    "if it needs ignored files, name them under [worktree] in .triflux/config.toml; "
                    f"`tfx merge {run.id}` then lands the work, and takes another --check"
                )
            raise NotDone("failed", message, fix=fix)
        return AttemptFailure(f"the check failed with exit {result.exit_code}", output, f"read {result.log_path}")

    return judge
