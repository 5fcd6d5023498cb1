"""A repository's issues, pull requests and their checks, through `gh`."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

from tfx_plugin.git.command import as_text, git, git_config
from tfx_plugin.runs.process import inherited_env
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse, TfxError

_PAGE = 100
_PAGES = 10
_REMOTE_URL = re.compile(r"(?:\w+://)?(?:[^/@]+@)?([\w.-]+)(?::\d+/|[:/]/?)([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
_GH_SECONDS = 300
_UNDECIDED = (None, "pending")
_NOT_FAILED = ("success", "skipped", "neutral")

CiResult = tuple[str, str | None]
"""A check's name, and its conclusion if it has one."""


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    head: str
    base: str
    merged_as: str | None
    is_open: bool
    body: str


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str

    @property
    def text(self) -> str:
        """Without HTML comments, which whoever read the issue on GitHub has not seen."""
        shown = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", self.body).replace("\r\n", "\n").replace("\0", "")
        return f"{self.title}\n\n{shown.strip()}".strip()


@dataclass(frozen=True)
class CiStatus:
    state: Literal["green", "red", "pending", "none"]
    names: list[str]


def ci_state(results: Sequence[CiResult]) -> CiStatus:
    """Green needs a check that passed, since skipped ones prove nothing. An unknown conclusion counts as red."""
    if red := sorted(name for name, result in results if result not in (*_UNDECIDED, *_NOT_FAILED)):
        return CiStatus("red", red)
    if pending := sorted(name for name, result in results if result in _UNDECIDED):
        return CiStatus("pending", pending)
    green = sorted(name for name, result in results if result == "success")
    return CiStatus("green" if green else "none", green)


def parse_remote_url(url: str) -> tuple[str, str, str] | None:
    """The host, owner and name in a remote's address."""
    found = _REMOTE_URL.fullmatch(url)
    return (found[1], found[2], found[3]) if found and found[1].strip(".") else None


def remote_of(root: Path, branch: str) -> str | None:
    remotes = as_text(git(root, "remote")).splitlines()
    choices = [git_config(root, f"branch.{branch}.remote"), "origin", *remotes]
    return next((name for name in choices if name in remotes), None)


def github_of(root: Path, branch: str | None) -> "GitHub":
    """The repository that this branch belongs to, once it has answered."""
    if not (remote := remote_of(root, branch or "")):
        raise Misuse("this repository has no remote", fix="add its GitHub address with `git remote add origin URL`")
    github = GitHub(root, remote)
    github.require_reachable()
    return github


class GitHub:
    def __init__(self, root: Path, remote: str) -> None:
        self._root, self.remote = root, remote
        if not (place := parse_remote_url(git_config(root, f"remote.{remote}.url"))):
            raise Misuse(f"{remote} is not a GitHub repository", fix="point it at one with `git remote set-url`")
        programs.require("gh", "the GitHub CLI")
        self._host, self._owner, self._name = place

    def require_reachable(self) -> None:
        """Call the API once, since an address alone does not distinguish GitHub Enterprise from another forge."""
        try:
            self._api("pulls?per_page=1")
        except TfxError as failure:
            if re.search("gh auth login|HTTP 401", failure.message):
                fix = f"run `gh auth login --hostname {self._host}`"
                raise Misuse(f"gh is not signed in to {self._host}", fix=fix) from None
            message = f"{self.remote} does not answer as a GitHub repository: {failure.message}"
            raise Misuse(message, fix=f"if it is one, see `gh auth status --hostname {self._host}`") from None

    def require_push_access(self) -> None:
        if not self._send("GET", "").get("permissions", {}).get("push", True):
            fix = f"ask for write access, or point {self.remote} at a repository of your own"
            raise Misuse(f"you may not push to {self._owner}/{self._name}", fix=fix)

    def default_branch(self) -> str:
        return str(self._send("GET", "")["default_branch"])

    def issue(self, number: int) -> Issue:
        try:
            fields = self._send("GET", f"issues/{number}")
        except programs.CommandFailed as failure:
            if not re.search("HTTP 4(04|10)", failure.message):
                raise
            message = f"{self._owner}/{self._name} has no issue {number}"
            raise Misuse(message, fix="`gh issue list` shows its issues") from None
        if "pull_request" in fields:
            raise Misuse(f"#{number} is a pull request, not an issue", fix="`gh issue list` shows the issues")
        return _issue(fields)

    def labelled(self, label: str, at_most: int) -> list[Issue]:
        """The open issues that have the label, oldest first."""
        found: list[Issue] = []
        for page in range(1, _PAGES + 1):
            query = urlencode({"labels": label, "state": "open", "direction": "asc", "per_page": _PAGE, "page": page})
            listed = self._send("GET", f"issues?{query}")
            found += [_issue(fields) for fields in listed if "pull_request" not in fields]
            if len(listed) < _PAGE or len(found) >= at_most:
                return found[:at_most]
        raise Misuse(f"over {_PAGE * _PAGES} issues and pull requests have the label '{label}'", fix="use another")

    def pull(self, number: int) -> PullRequest:
        return _pull(self._send("GET", f"pulls/{number}"))

    def pulls_from(self, branch: str) -> list[PullRequest]:
        """Closed ones too."""
        query = urlencode({"state": "all", "head": f"{self._owner}:{branch}", "per_page": _PAGE})
        return [_pull(fields) for fields in self._send("GET", f"pulls?{query}")]

    def create_pull(self, branch: str, base: str, title: str, body: str, *, draft: bool = False) -> PullRequest:
        fields = {"title": title, "body": body, "head": branch, "base": base, "draft": draft}
        return _pull(self._send("POST", "pulls", fields))

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Open a pull request, or return the one that is already open."""
        found = [pull for pull in self.pulls_from(branch) if pull.is_open and pull.base == base]
        return found[0] if found else self.create_pull(branch, base, title, body)

    def set_body(self, number: int, body: str) -> None:
        self._send("PATCH", f"pulls/{number}", {"body": body})

    def ci(self, commit: str) -> CiStatus:
        runs = self._results(commit, "check-runs", ".check_runs[] | [.name, .conclusion]")
        statuses = self._results(commit, "status", ".statuses[] | [.context, .state]")
        # A job that needs another has no check run yet, so only its suite shows that more is to come.
        # Every installed app gets a suite, though, and most leave theirs queued and empty for ever.
        real = 'select(.latest_check_runs_count > 0 or .app.slug == "github-actions")'
        suites = self._results(commit, "check-suites", f".check_suites[] | {real} | [.app.slug, .conclusion]")
        return ci_state([*runs, *statuses, *(suite for suite in suites if suite[1] not in _NOT_FAILED)])

    def merge(self, number: int, commit: str, title: str, body: str) -> str:
        """GitHub refuses if the pull request's head is any other commit."""
        message = {"commit_title": f"{title} (#{number})", "commit_message": body}
        fields = {"sha": commit, "merge_method": "squash", **message}
        return str(self._send("PUT", f"pulls/{number}/merge", fields)["sha"])

    def _results(self, commit: str, kind: str, query: str) -> list[CiResult]:
        lines = self._api(f"commits/{commit}/{kind}?per_page=100", "--paginate", "--jq", f"{query} | tojson")
        return [(name, result) for name, result in map(json.loads, filter(None, lines.split("\n")))]

    def _send(self, method: str, path: str, fields: Mapping[str, object] | None = None) -> Any:
        body = ("--input", "-") if fields else ()
        return json.loads(self._api(path, "--method", method, *body, stdin=json.dumps(fields)))

    def _api(self, path: str, *options: str, stdin: str = "") -> str:
        # These two would colour the JSON.
        env = {name: value for name, value in inherited_env().items() if name not in ("CLICOLOR_FORCE", "GH_FORCE_TTY")}
        address = f"repos/{self._owner}/{self._name}/{path}".removesuffix("/")
        argv = ["gh", "api", "--hostname", self._host, address, *options]
        fix = "fix the error (`gh auth status` shows your login), then run the command again"
        return programs.output(argv, name="gh", cwd=self._root, env=env, stdin=stdin, seconds=_GH_SECONDS, fix=fix)


def _pull(fields: dict[str, Any]) -> PullRequest:
    merged_as = fields["merge_commit_sha"] if fields["merged_at"] else None
    head, base, is_open = fields["head"]["sha"], fields["base"]["ref"], fields["state"] == "open"
    return PullRequest(fields["number"], fields["html_url"], head, base, merged_as, is_open, fields["body"] or "")


def _issue(fields: dict[str, Any]) -> Issue:
    return Issue(fields["number"], fields["title"], fields["body"] or "")
