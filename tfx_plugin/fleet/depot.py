"""The fleet's git remote. A message is a commit that holds its own files, and has the code as its parent."""

import os
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.fleet.messages import VERSION
from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, as_text, feed_git, git, scratch_repository
from tfx_plugin.state.errors import Misuse, TfxError

ORDER = "order"
_PAUSES = (0.3, 2)
_LISTING_MINUTES, _TRANSFER_MINUTES = 2, 30
_PUSH = ("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")


def reachable(remote: str | None) -> str:
    """The remote in a form that holds in any folder. A bare word is a path, so it never means `origin`."""
    if not (remote := (remote or "").strip()):
        fix = "pass --fleet-remote URL, or set remote under [fleet] in your config.toml; it will hold uncommitted work"
        raise Misuse("the fleet needs a git remote of its own", fix=fix)
    url = remote if ":" in remote.partition("/")[0] else os.path.abspath(os.path.expanduser(remote))
    try:
        with scratch_repository() as nowhere:
            _call_remote(nowhere, "ls-remote", "--", url, "HEAD")
    except GitFailed as failure:
        reason = failure.message.partition(": ")[2].partition("\n")[0]
        fix = "make it with `git init --bare`, and see that git reaches it from here without asking for a password"
        raise TfxError(f"the fleet's git remote cannot be read: {reason}", fix=fix) from None
    return url


@dataclass(frozen=True)
class Depot:
    """One errand's refs, on the remote and under the same names in the repository at `root`."""

    root: Path
    remote: str
    key: str

    def pack(self, code: str, files: Mapping[str, bytes]) -> str:
        entries = (
            f"100644 blob {self._feed(data, 'hash-object', '-w', '--stdin')}\t{name}\n" for name, data in files.items()
        )
        return commits.commit(self.root, self._feed("".join(entries).encode(), "mktree"), [code], self.key)

    def read(self, message: str, name: str) -> bytes:
        return git(self.root, "cat-file", "blob", f"{message}:{name}")

    def code(self, message: str) -> str:
        return str(commits.resolve(self.root, f"{message}^"))

    def keep(self, name: str, message: str) -> None:
        git(self.root, "update-ref", self._ref(name), message)

    def send(self, order: str) -> None:
        self._travel(*_PUSH, "--", self.remote, f"{order}:{self._ref(ORDER)}")

    def answer(self, order: str, attempt: str, reply: str) -> None:
        """Refused once the order is gone, so a worker that is late leaves nothing behind."""
        ref = self._ref(ORDER)
        refs = (f"{order}:{ref}", f"{reply}:{self._ref(attempt)}")
        self._travel(*_PUSH, "--atomic", f"--force-with-lease={ref}:{order}", "--", self.remote, *refs)

    def fetch(self, name: str) -> str:
        self._travel(*_FETCH, "--", self.remote, f"+{self._ref(name)}:{self._ref(name)}")
        return str(commits.resolve(self.root, self._ref(name)))

    def attempts(self) -> list[str]:
        """Those that have answered, oldest first."""
        return sorted({ref.rpartition("/")[2] for ref in self._remote_refs()} - {ORDER})

    def clear_remote(self) -> None:
        if refs := self._remote_refs():
            self._travel(*_PUSH, "--", self.remote, *(f":{ref}" for ref in refs))

    def clear_here(self) -> None:
        self._feed(git(self.root, "for-each-ref", "--format=delete %(refname)", self._ref("")), "update-ref", "--stdin")

    def _ref(self, name: str) -> str:
        # Not under refs/heads, where a push would start the host's CI.
        return f"refs/{VERSION}/{self.key}/{name}"

    def _remote_refs(self) -> list[str]:
        return as_text(self._travel("ls-remote", "--", self.remote, self._ref("*"))).split()[1::2]

    def _feed(self, data: bytes, *args: str) -> str:
        return as_text(feed_git(self.root, data, *args))

    def _travel(self, *args: str) -> bytes:
        """Networks falter, and a fetch dies on a worktree that another thread has half made."""
        for pause in _PAUSES:
            try:
                return _call_remote(self.root, *args)
            except GitFailed:
                time.sleep(pause)
        return _call_remote(self.root, *args)


def _call_remote(root: Path, verb: str, *args: str) -> bytes:
    minutes = _LISTING_MINUTES if verb == "ls-remote" else _TRANSFER_MINUTES
    try:
        return git(root, verb, *args, seconds=minutes * 60)
    except subprocess.TimeoutExpired:
        message = f"the fleet's git remote did not finish a `git {verb}` in {minutes} minutes"
        fix = "see that git reaches it from here without a prompt, and push a large history there yourself first"
        raise TfxError(message, fix=fix) from None
