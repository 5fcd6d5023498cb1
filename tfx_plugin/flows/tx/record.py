"""The stored record of a transaction. It is kept in the state folder, where no worker can write a verdict."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tfx_plugin.git.command import as_text, git
from tfx_plugin.runs.records import from_json
from tfx_plugin.state import files, paths
from tfx_plugin.state.text import one_line

_VERSION = 1


@dataclass(frozen=True)
class Verdict:
    commit: str
    fork: str
    """Where the reviewed change began."""
    reviewers: list[str]
    independent: bool


@dataclass(frozen=True)
class Landing:
    """The one commit that is to reach the base: the verified `source`, archived and squashed `onto` its tip."""

    commit: str
    source: str
    onto: str
    passed: str | None = None
    """The check that it has passed."""


@dataclass(frozen=True)
class Transaction:
    slug: str
    goal: str
    kind: str
    base: str
    remote: str | None
    check: str
    verdict: Verdict | None = None
    objection: str = ""
    """Why it was last rejected, for the next worker."""
    landing: Landing | None = None
    pushed: list[str] = dataclasses.field(default_factory=list)
    pull: int | None = None
    merged: str | None = None
    is_check_found: bool = False
    ignored: list[str] = dataclasses.field(default_factory=list)
    """What git ignored when it opened or a step began. That stays out of its commits, whatever .gitignore becomes."""
    job_times: list[list[float]] = dataclasses.field(default_factory=list)
    """When each of its workers began and ended, which tells their ignored files from the user's."""
    verified_tests: list[str] = dataclasses.field(default_factory=list)
    """The tests that passed for the verdict."""

    @property
    def branch(self) -> str:
        return f"tx-{self.slug}"

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def base_ref(self) -> str:
        return f"refs/remotes/{self.remote}/{self.base}" if self.remote else f"refs/heads/{self.base}"

    @property
    def title(self) -> str:
        return f"{self.kind}: {one_line(self.goal.splitlines()[0], 100)}"

    @property
    def body(self) -> str:
        assert self.verdict
        caveat = "" if self.verdict.independent else " (not independent)"
        first, _, rest = self.goal.partition("\n")
        details = rest if self.title.endswith(first) else self.goal
        return f"{details}\n\nReviewed by {' and '.join(self.verdict.reviewers)}{caveat}.".strip()

    def save(self, root: Path, **changes: Any) -> Self:
        changed = dataclasses.replace(self, **changes)
        files.write_record(str(_folder(root) / f"{self.slug}.json"), _VERSION, dataclasses.asdict(changed))
        return changed

    def forget(self, root: Path) -> None:
        (_folder(root) / f"{self.slug}.json").unlink(missing_ok=True)


def stored_transactions(root: Path) -> list[Transaction]:
    records = (files.read_record(str(path), _VERSION) for path in sorted(_folder(root).glob("*.json")))
    return [from_json(Transaction, record) for record in records if record]


def _folder(root: Path) -> Path:
    """All the worktrees of a repository use one folder, since they share its branches."""
    repository = (root / as_text(git(root, "rev-parse", "--git-common-dir"))).resolve()
    return Path(paths.private_state_dir("transactions", paths.key_of(repository)))
