"""Pull requests and their checks, through `gh`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

from tfx_plugin.flows.tx import checkout
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.runs.process import inherited_env
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse, TfxError

_ADDRESS = re.compile(r"(?:\w+://)?(?:[^/@]+@)?([\w.-]+)(?::\d+/|[:/]/?)([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
_SECONDS = 300
_UNDECIDED = (None, "pending")
_HARMLESS = ("success", "skipped", "neutral")

Result = tuple[str, str | None]
"""A check's name, and its conclusion if it has one."""


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    head: str
    base: str
    merged_as: str | None


@dataclass(frozen=True)
class Ci:
    state: Literal["green", "red", "pending", "none"]
    names: list[str]


def judge(results: Sequence[Result]) -> Ci:
    """Green takes a check that passed: skipped ones prove nothing, and a conclusion that we do not know is red."""
    if red := sorted(name for name, result in results if result not in (*_UNDECIDED, *_HARMLESS)):
        return Ci("red", red)
    if pending := sorted(name for name, result in results if result in _UNDECIDED):
        return Ci("pending", pending)
    green = sorted(name for name, result in results if result == "success")
    return Ci("green" if green else "none", green)


def locate(url: str) -> tuple[str, str, str] | None:
    """The host, owner and name in a remote's address."""
    found = _ADDRESS.fullmatch(url)
    return (found[1], found[2], found[3]) if found and found[1].strip(".") else None


class GitHub:
    def __init__(self, root: Path, tx: Transaction) -> None:
        self._root, self._tx = root, tx
        if not (place := locate(checkout.setting(root, f"remote.{tx.remote}.url"))):
            raise Misuse(f"{tx.remote} is not a GitHub repository", fix="point it at one with `git remote set-url`")
        programs.require("gh", "the GitHub CLI")
        self._host, self._owner, self._name = place

    def require_answer(self) -> None:
        """An address does not tell GitHub Enterprise from another forge."""
        try:
            self._api("pulls?per_page=1")
        except TfxError as failure:
            message = f"{self._tx.remote} does not answer as a GitHub repository: {failure.message}"
            raise Misuse(message, fix=f"if it is one, see `gh auth status --hostname {self._host}`") from None

    def pull(self, number: int) -> Pull:
        return _pull(self._send("GET", f"pulls/{number}"))

    def open_pull(self) -> Pull:
        """The one that is open already, if there is one."""
        tx = self._tx
        query = urlencode({"state": "open", "head": f"{self._owner}:{tx.branch}", "base": tx.base})
        found = self._send("GET", f"pulls?{query}")
        fields = {"title": tx.title, "body": tx.body, "head": tx.branch, "base": tx.base}
        return _pull(found[0] if found else self._send("POST", "pulls", fields))

    def ci(self, commit: str) -> Ci:
        runs = self._results(commit, "check-runs", ".check_runs[] | [.name, .conclusion]")
        statuses = self._results(commit, "status", ".statuses[] | [.context, .state]")
        # A job that needs another has no check run yet, so only its suite shows that more is to come.
        # Every installed app gets a suite, though, and most leave theirs queued and empty for ever.
        real = 'select(.latest_check_runs_count > 0 or .app.slug == "github-actions")'
        suites = self._results(commit, "check-suites", f".check_suites[] | {real} | [.app.slug, .conclusion]")
        return judge([*runs, *statuses, *(suite for suite in suites if suite[1] not in _HARMLESS)])

    def merge(self, number: int, commit: str) -> str:
        """GitHub refuses if the pull request's head is any other commit."""
        message = {"commit_title": f"{self._tx.title} (#{number})", "commit_message": self._tx.body}
        fields = {"sha": commit, "merge_method": "squash", **message}
        return str(self._send("PUT", f"pulls/{number}/merge", fields)["sha"])

    def _results(self, commit: str, kind: str, query: str) -> list[Result]:
        lines = self._api(f"commits/{commit}/{kind}?per_page=100", "--paginate", "--jq", f"{query} | tojson")
        return [(name, result) for name, result in map(json.loads, filter(None, lines.split("\n")))]

    def _send(self, method: str, path: str, fields: dict[str, str] | None = None) -> Any:
        body = ("--input", "-") if fields else ()
        return json.loads(self._api(path, "--method", method, *body, stdin=json.dumps(fields)))

    def _api(self, path: str, *options: str, stdin: str = "") -> str:
        # These two would colour the JSON.
        env = {name: value for name, value in inherited_env().items() if name not in ("CLICOLOR_FORCE", "GH_FORCE_TTY")}
        argv = ["gh", "api", "--hostname", self._host, f"repos/{self._owner}/{self._name}/{path}", *options]
        fix = "see to that (`gh auth status` shows your login), then run `tfx tx close` again"
        return programs.output(argv, name="gh", cwd=self._root, env=env, stdin=stdin, seconds=_SECONDS, fix=fix)


def _pull(fields: dict[str, Any]) -> Pull:
    merged_as = fields["merge_commit_sha"] if fields["merged_at"] else None
    return Pull(fields["number"], fields["html_url"], fields["head"]["sha"], fields["base"]["ref"], merged_as)
