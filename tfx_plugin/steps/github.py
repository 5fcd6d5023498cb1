"""A repository's issues, pull requests and their checks, through `gh`."""

import contextlib
import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tfx_plugin.git.command import as_text, git, git_config
from tfx_plugin.runs.process import inherited_env
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.files import field
from tfx_plugin.state.text import one_line, time_span
from tfx_plugin.steps.ci import CiStatus, ci_state, latest_results

_PAGE = 100
_PAGES = 10
_REMOTE_URL = re.compile(r"(?:\w+://)?(?:[^/@]+@)?([\w.-]+)(?::\d+/|[:/]/?)([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
_GH_SECONDS = 300
_PULL_URL = re.compile(r"https?://([\w.-]+)/([\w.-]+)/([\w.-]+)/pull/([1-9][0-9]{0,9})(?:[/?#]\S*)?")
_MAX_PAGES, _MAX_TRIES, _MAX_WAIT_SECONDS = 100, 3, 60
_FIX = "fix the error (`gh auth status` shows your login), then run the command again"
_MAINTAINERS = ("OWNER", "MEMBER", "COLLABORATOR")

Headers = dict[str, str]


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    head: str
    base: str
    merged_as: str | None
    is_open: bool
    body: str
    title: str = ""
    base_commit: str = ""
    changed_files: int = 0
    """0 in a list of pull requests, which does not have it."""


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
class LineComment:
    path: str
    line: int
    body: str


class Refused(programs.CommandFailed):
    """GitHub answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message, fix=_FIX)
        self.status = status


class LinesRefused(TfxError):
    """GitHub did not accept a review, as when a comment is on a line that its diff lacks."""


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


def is_pull_url(text: str) -> bool:
    return _PULL_URL.fullmatch(text) is not None


def find_pull(root: Path, name: str) -> tuple["GitHub", PullRequest]:
    """`name` is a number or a URL. In a clone of a fork, a number means the repository that `gh` would choose."""
    remotes = as_text(git(root, "remote")).splitlines()
    if url := _PULL_URL.fullmatch(name):
        number, wanted = url[4], "/".join(url.groups()[:3])
        places = {each: parse_remote_url(git_config(root, f"remote.{each}.url")) or () for each in remotes}
        if not (chosen := [each for each, place in places.items() if "/".join(place).lower() == wanted.lower()]):
            fix = f"run this in a clone of it, or run `git remote add upstream https://{wanted}`"
            raise Misuse(f"no remote of this repository is {wanted}", fix=fix)
    elif re.fullmatch("[1-9][0-9]{0,9}", number := name.removeprefix("#")):
        chosen = [each for each in remotes if git_config(root, f"remote.{each}.gh-resolved") == "base"]
        chosen += [each for each in ("upstream", "github") if each in remotes]
    else:
        raise Misuse(f"'{one_line(name, 80)}' is not a pull request", fix="give its number or its URL")
    if chosen:
        (github := GitHub(root, chosen[0])).require_reachable()
    else:
        github = github_of(root, None)
    return github, github.pull(int(number))


class GitHub:
    def __init__(self, root: Path, remote: str) -> None:
        self._root, self.remote = root, remote
        if not (place := parse_remote_url(git_config(root, f"remote.{remote}.url"))):
            raise Misuse(f"{remote} is not a GitHub repository", fix="point it at one with `git remote set-url`")
        programs.require("gh", "the GitHub CLI")
        self._host, self._owner, self._name = place
        self._address = f"repos/{self._owner}/{self._name}"

    def require_reachable(self) -> None:
        """Call the API once, since an address alone does not distinguish GitHub Enterprise from another forge."""
        try:
            self._send("GET", "pulls?per_page=1")
        except programs.CommandFailed as failure:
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
        except Refused as refusal:
            if refusal.status not in (404, 410):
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
        try:
            return _pull(self._send("GET", f"pulls/{number}"))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            message = f"{self._owner}/{self._name} has no pull request {number}"
            raise Misuse(message, fix="`gh pr list` shows the open ones") from None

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
        checks = self._list(f"commits/{commit}/check-runs", "check_runs")
        statuses = [(each["context"], each["state"]) for each in self._list(f"commits/{commit}/status", "statuses")]
        suites = self._list(f"commits/{commit}/check-suites", "check_suites")
        try:
            workflows = self._list("actions/runs", "workflow_runs", head_sha=commit) if len(suites) > 1 else []
        except Refused as refusal:
            if refusal.status not in (403, 404):  # Actions is off, or this token may not read it.
                raise
            workflows = []
        return ci_state([*latest_results(checks, suites, workflows), *statuses])

    def review_texts(self, number: int) -> list[str]:
        """The reviews and line comments by this user, a maintainer or an installed app. Anyone can write the others."""
        listed = [*self._list(f"pulls/{number}/reviews"), *self._list(f"pulls/{number}/comments")]
        posted = [each for each in listed if each["body"] and each.get("state") != "PENDING"]
        login = self._login() if posted else None
        return [
            each["body"]
            for each in posted
            if each["author_association"] in _MAINTAINERS
            or field(each, "user", "type") == "Bot"
            or (login and field(each, "user", "login") == login)
        ]

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> str:
        """Returns its address. It neither approves nor blocks the pull request."""
        placed = [vars(comment) | {"side": "RIGHT"} for comment in comments]
        fields = {"commit_id": commit, "event": "COMMENT", "body": body, "comments": placed}
        try:
            return str(self._send("POST", f"pulls/{number}/reviews", fields)["html_url"])
        except Refused as refusal:
            if refusal.status == 422:
                raise LinesRefused(refusal.message, fix="fix what GitHub reports") from None
            if refusal.status in (403, 404):
                fix = "use a token that may write to pull requests, which a workflow lacks for one from a fork"
                raise TfxError(refusal.message, fix=fix) from None
            raise

    def merge(self, number: int, commit: str, title: str, body: str) -> str:
        """GitHub refuses if the pull request's head is any other commit."""
        message = {"commit_title": f"{title} (#{number})", "commit_message": body}
        fields = {"sha": commit, "merge_method": "squash", **message}
        return str(self._send("PUT", f"pulls/{number}/merge", fields)["sha"])

    def _login(self) -> str | None:
        try:
            return str(self._request("GET", "user")[0]["login"])
        except Refused as refusal:
            if refusal.status != 403:  # A workflow's token is no user's.
                raise
            return None

    def _list(self, path: str, key: str | None = None, **query: str) -> list[Any]:
        """Every page. `key` names the list, if a page is an object."""
        found = []
        for page in range(1, _MAX_PAGES + 1):
            address = f"{self._address}/{path}?{urlencode({**query, 'per_page': _PAGE, 'page': page})}"
            answer, headers = self._request("GET", address)
            found += answer[key] if key else answer
            if 'rel="next"' not in headers.get("link", ""):
                return found
        raise TfxError(f"GitHub lists over {_PAGE * _MAX_PAGES:,} entries for {path}", fix="open a new pull request")

    def _send(self, method: str, path: str, fields: Mapping[str, object] | None = None) -> Any:
        return self._request(method, f"{self._address}/{path}".removesuffix("/"), fields)[0]

    def _request(self, method: str, address: str, fields: Mapping[str, object] | None = None) -> tuple[Any, Headers]:
        """The answer and its headers. A short rate limit is waited out."""
        # These two would colour the JSON.
        env = {name: value for name, value in inherited_env().items() if name not in ("CLICOLOR_FORCE", "GH_FORCE_TTY")}
        argv = ["gh", "api", "--hostname", self._host, address, "--include", "--method", method]
        argv += ["--input", "-"] if fields else []
        stdin, tries = json.dumps(fields), 0
        while True:
            tries += 1
            done = programs.run(argv, name="gh", cwd=self._root, env=env, stdin=stdin, seconds=_GH_SECONDS, fix=_FIX)
            status, headers, body = _parse_reply(done.stdout)
            if not done.returncode:
                with contextlib.suppress(ValueError):
                    return json.loads(body), headers
            if (wait := seconds_to_wait(status, headers, body, time.time())) is None:
                raise Refused(status, f"gh failed: {one_line(f'{done.stderr} {body}', 2000)}")
            if wait > _MAX_WAIT_SECONDS or tries == _MAX_TRIES:
                raise TfxError("GitHub's rate limit is reached", fix=f"try again in {time_span(max(wait, 60))}")
            time.sleep(wait)


def _parse_reply(printed: str) -> tuple[int, Headers, str]:
    """The status is 0 if nothing answered."""
    head, _, body = printed.partition("\n\n")
    status = re.match(r"HTTP/\S+ (\d{3})", head)
    headers = {name.lower(): value for name, value in re.findall(r"(?m)^([\w-]+): (.*)$", head)}
    return int(status[1]) if status else 0, headers, body


def seconds_to_wait(status: int, headers: Headers, body: str, now: float) -> float | None:
    """As GitHub's guide to rate limits says. None if the reply is about none."""
    if status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(1, int(reset) - now)
    return 60 if status == 429 or "rate limit" in body.lower() else None


def _pull(fields: dict[str, Any]) -> PullRequest:
    return PullRequest(
        number=fields["number"],
        url=fields["html_url"],
        head=fields["head"]["sha"],
        base=fields["base"]["ref"],
        merged_as=fields["merge_commit_sha"] if fields["merged_at"] else None,
        is_open=fields["state"] == "open",
        body=fields["body"] or "",
        title=fields.get("title", ""),
        base_commit=fields["base"].get("sha", ""),
        changed_files=fields.get("changed_files", 0),
    )


def _issue(fields: dict[str, Any]) -> Issue:
    return Issue(fields["number"], fields["title"], fields["body"] or "")
