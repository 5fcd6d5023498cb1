"""The fleet's git remote. Each message is a commit that holds the message's files and has the code as its parent."""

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

REQUEST_REF = "order"
"""The name of the ref that holds the request. Each reply's ref is named after its attempt."""
PAYLOAD_FILE = "parcel"
_RETRY_DELAYS = (0.3, 2)
_LISTING_MINUTES, _TRANSFER_MINUTES = 2, 30
_PUSH = ("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")


def resolve_remote(remote: str | None) -> str:
    """Check that git can read the remote, and return it in a form that works from any folder.

    A bare word is taken as a path, so it never means `origin`.
    """
    if not (remote := (remote or "").strip()):
        fix = "pass --fleet-remote URL, or set remote under [fleet] in your config.toml; uncommitted work is sent there"
        raise Misuse("the fleet needs a git remote of its own", fix=fix)
    url = remote if ":" in remote.partition("/")[0] else os.path.abspath(os.path.expanduser(remote))
    try:
        with scratch_repository() as scratch:
            _call_remote(scratch, "ls-remote", "--", url, "HEAD")
    except GitFailed as failure:
        reason = failure.message.partition(": ")[2].partition("\n")[0]
        fix = "create it with `git init --bare`, and make sure that git can reach it without asking for a password"
        raise TfxError(f"the fleet's git remote cannot be read: {reason}", fix=fix) from None
    return url


@dataclass(frozen=True)
class JobRefs:
    """The refs of one remote job: on the fleet's remote and, on a worker, under the same names in `root`."""

    root: Path
    remote: str
    key: str
    objects: Path | None = None
    """Where the sender keeps the messages. No ref of its repository may point there."""

    def pack(self, code: str, files: Mapping[str, bytes]) -> str:
        """Make the commit for a message, and return its id."""
        entries = (
            f"100644 blob {self._feed_git(data, 'hash-object', '-w', '--stdin')}\t{name}\n"
            for name, data in files.items()
        )
        tree = self._feed_git("".join(entries).encode(), "mktree")
        return self._feed_git(self.key.encode(), *commits.IDENTITY, "commit-tree", tree, f"-p{code}")

    def read(self, message: str, name: str) -> bytes:
        return git(self.root, "cat-file", "blob", f"{message}:{name}", objects=self.objects)

    def code(self, message: str) -> str:
        return as_text(git(self.root, "rev-parse", "--verify", f"{message}^", objects=self.objects))

    def push_request(self, request: str) -> None:
        self._call_with_retries(*_PUSH, "--", self.remote, f"{request}:{self._ref(REQUEST_REF)}")

    def push_reply(self, request: str, attempt: str, reply: str) -> None:
        """Push an attempt's reply. Fails once the request's ref is gone, so a late worker leaves nothing behind."""
        ref = self._ref(REQUEST_REF)
        refs = (f"{request}:{ref}", f"{reply}:{self._ref(attempt)}")
        self._call_with_retries(*_PUSH, "--atomic", f"--force-with-lease={ref}:{request}", "--", self.remote, *refs)

    def fetch(self, name: str) -> str:
        if self.objects:
            # An attempt pushes once, so its ref does not move between these two calls.
            self._call_with_retries(*_FETCH, "--", self.remote, self._ref(name))
            return as_text(self._call_with_retries("ls-remote", "--", self.remote, self._ref(name))).partition("\t")[0]
        self._call_with_retries(*_FETCH, "--", self.remote, f"+{self._ref(name)}:{self._ref(name)}")
        return str(commits.resolve(self.root, self._ref(name)))

    def attempts(self) -> list[str]:
        """The names of the attempts that have replied, oldest first."""
        return sorted({ref.rpartition("/")[2] for ref in self._remote_refs()} - {REQUEST_REF})

    def clear_remote(self) -> None:
        if refs := self._remote_refs():
            self._call_with_retries(*_PUSH, "--", self.remote, *(f":{ref}" for ref in refs))

    def clear_local(self) -> None:
        self._feed_git(
            git(self.root, "for-each-ref", "--format=delete %(refname)", self._ref("")), "update-ref", "--stdin"
        )

    def _ref(self, name: str) -> str:
        # Not under refs/heads, where a push would start the host's CI.
        return f"refs/{VERSION}/{self.key}/{name}"

    def _remote_refs(self) -> list[str]:
        return as_text(self._call_with_retries("ls-remote", "--", self.remote, self._ref("*"))).split()[1::2]

    def _feed_git(self, data: bytes, *args: str) -> str:
        return as_text(feed_git(self.root, data, *args, objects=self.objects))

    def _call_with_retries(self, *args: str) -> bytes:
        """Networks fail briefly, and a fetch also fails while another thread is creating a worktree."""
        for delay in _RETRY_DELAYS:
            try:
                return _call_remote(self.root, *args, objects=self.objects)
            except GitFailed:
                time.sleep(delay)
        return _call_remote(self.root, *args, objects=self.objects)


def _call_remote(root: Path, verb: str, *args: str, objects: Path | None = None) -> bytes:
    minutes = _LISTING_MINUTES if verb == "ls-remote" else _TRANSFER_MINUTES
    try:
        return git(root, verb, *args, objects=objects, seconds=minutes * 60)
    except subprocess.TimeoutExpired:
        message = f"the fleet's git remote did not finish a `git {verb}` in {minutes} minutes"
        fix = "make sure that git can reach it without a prompt; if the history is large, push it there yourself first"
        raise TfxError(message, fix=fix) from None
