"""Describing a run's work in a commit message and in a pull request, and opening that pull request."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin.consensus.history import PULL_REQUEST
from tfx_plugin.git import commits, secrets
from tfx_plugin.git.command import git, split_paths
from tfx_plugin.runs import branch_runs
from tfx_plugin.runs.branch_runs import OpenedPull
from tfx_plugin.runs.records import BRANCH_FLOW, RunRecord, encode
from tfx_plugin.runs.store import Store
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.literals import PROOF_LEVELS
from tfx_plugin.state.text import cut, one_line, printable, some_of
from tfx_plugin.steps.fixing import task_of
from tfx_plugin.steps.github import GitHub, github_of

_SUBJECT_CHARS, _SLUG_CHARS, _TEXT_CHARS, _LISTED = 72, 40, 4000, 20
_PUSH_SECONDS = 3600
_BEGIN, _END = "<!-- triflux: begin -->", "<!-- triflux: end -->"


def subject_of(task: str) -> str:
    return one_line(secrets.masked(task.strip().partition("\n")[0]), _SUBJECT_CHARS)


def slug_of(task: str) -> str:
    """For a branch's name."""
    words = "-".join(re.findall(r"[^\W_]+", subject_of(task).lower()))
    return (words if len(words) <= _SLUG_CHARS else words[: _SLUG_CHARS + 1].rsplit("-", 1)[0]) or "task"


def commit_message(store: Store, records: list[RunRecord]) -> str:
    """For the work of these runs, oldest first, of which the last has the proof."""
    tasks, issue = _tasks(store, records)
    proof = "\n".join(f"{label}: {text}" for label, text in _facts(store, records))
    parts = [subject_of(tasks[0]), _details(tasks, issue), proof, f"Closes #{issue}" if issue else ""]
    return printable(secrets.masked("\n\n".join(filter(None, parts))))


def _tasks(store: Store, records: list[RunRecord]) -> tuple[list[str], int | None]:
    """What was asked, and the issue that it came from."""
    if records[0].merges and (source := store.with_prefix(records[0].merges)):
        records = [*branch_runs.conversation(store, source[0]), *records[1:]]
    first = store.request(records[0].id)
    issue = branch_runs.params_of(first).issue if first.flow == BRANCH_FLOW and not first.continues else None
    return [task_of(store, record.id).strip() or record.flow for record in records], issue


def _details(tasks: list[str], issue: int | None) -> str:
    """An issue's text is not repeated: it could close other issues, or notify the people whom it names."""
    title, _, rest = tasks[0].partition("\n")
    first = "" if issue else rest.strip() if subject_of(title) == title.strip() else tasks[0]
    text = secrets.masked("\n\n".join(filter(None, [first, *(f"Then: {task}" for task in tasks[1:])])))
    return cut(text, _TEXT_CHARS)


def _facts(store: Store, records: list[RunRecord]) -> Iterator[tuple[str, str]]:
    last = records[-1]
    level = last.proof.level if last.proof and last.verified else "none"
    yield "Proof", f"{level} ({PROOF_LEVELS.get(level, 'the work is not verified')})"
    if last.check:
        ending = "passed" if last.check.passed else f"failed with exit {last.check.exit_code}"
        yield "Check", f"{one_line(last.check.command, 200)} ({ending})"
    for name, tests in vars(last.proof).items() if last.proof else ():
        if name != "level" and tests:
            yield name.replace("_", " ").capitalize(), one_line(some_of(tests, _LISTED), _TEXT_CHARS)
    jobs = [
        job for record in records for run_id in filter(None, [record.merges, record.id]) for job in store.jobs(run_id)
    ]
    writers = dict.fromkeys(
        f"{job.model} on {job.lane}" for job in jobs if job.access != "read" and job.outcome == "ok"
    )
    yield "Run", f"triflux {last.id}" + (f", {', '.join(writers)}" if writers else "")


def _body(store: Store, records: list[RunRecord], commit: str) -> str:
    tasks, issue = _tasks(store, records)
    last = records[-1]
    account = files.head(Path(last.answer_path), _TEXT_CHARS)[0].strip() if last.answer_path else ""
    facts = "\n".join(f"{label}: {text}" for label, text in [*_facts(store, records), ("Commit", commit)])
    parts = [
        f"Closes #{issue}" if issue else "",
        _details(tasks, issue),
        f"### Proof\n\n{fenced(facts)}",
        f"### The worker's own account\n\n{fenced(account)}" if account else "",
    ]
    text = printable(secrets.masked("\n\n".join(filter(None, parts)))).replace(_END, "")
    return f"{_BEGIN}\n{text}\n{_END}"


def fenced(text: str) -> str:
    """In a code block, a model's words mention nobody, close no issue and load no image."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def pull_base(root: Path, base: str | None, start: str, new_branch: str | None = None, *, if_ahead: str = "") -> str:
    """The branch that a pull request would go into. Refuses one that cannot be opened, or would publish more."""
    if base and base.startswith(PULL_REQUEST):
        raise Misuse(f"this branch adds to {base}", fix=how_to_add_to(base))
    github = github_of(root, base)
    github.require_push_access()
    base, remote = base or github.default_branch(), github.remote
    if new_branch and commits.remote_tip(root, remote, new_branch):
        raise Misuse(f"{remote} has a branch {new_branch} already", fix="choose another name")
    fix = f"push it first, with `git push {remote} {base}`, or start from a branch that {remote} has"
    if not (theirs := commits.remote_tip(root, remote, base)):
        raise Misuse(f"the pull request would go into {base}, which {remote} lacks", fix=fix)
    if not commits.resolve(root, theirs):
        git(root, "fetch", "--quiet", "--no-write-fetch-head", "--refmap=", "--", remote, f"refs/heads/{base}")
    if not commits.contains(root, theirs, start):
        message = f"{base} has commits that {remote} lacks, and the pull request would publish them"
        raise Misuse(message, fix=if_ahead or fix)
    return base


def how_to_add_to(pull: str) -> str:
    return f"run `gh pr checkout {pull.removeprefix(PULL_REQUEST)}`, merge the branch with git, and push"


def publish(store: Store, record: RunRecord, github: GitHub, commit: str, branch: str, base: str) -> OpenedPull:
    """Push the commit and open a draft for it. Each step looks first, so it can be repeated after a kill."""
    root, records = Path(record.root), branch_runs.conversation(store, record)
    pulls = github.pulls_from(branch)
    pull = next((pull for pull in pulls if pull.is_open), None)
    # Someone has merged or turned down this very work.
    if pull or not (pull := next((pull for pull in pulls if pull.head == commit), None)):
        _push(root, github.remote, commit, branch, sorted({name for each in records for name in each.changed}))
    body = _body(store, records, commit)
    if pull is None:
        pull = github.create_pull(branch, base, subject_of(_tasks(store, records)[0][0]), body, draft=True)
    elif pull.is_open and _BEGIN in pull.body and _END in pull.body and body not in pull.body:
        github.set_body(pull.number, pull.body.partition(_BEGIN)[0] + body + pull.body.rpartition(_END)[2])
    opened = OpenedPull(pull.number, pull.url)
    store.save_step(record.id, branch_runs.PULL, encode(opened))
    return opened


def publish_branch(store: Store, record: RunRecord, commit: str) -> OpenedPull:
    root, params = Path(record.root), branch_runs.params_of(store.request(record.id))
    base = pull_base(root, params.base, params.start)
    return publish(store, record, github_of(root, params.base), commit, record.branches[0].name, base)


def _push(root: Path, remote: str, commit: str, branch: str, changed: list[str]) -> None:
    """From the user's own tree and with their hooks, as `git push` would. Never by force."""
    theirs = commits.remote_tip(root, remote, branch)
    if theirs and commits.resolve(root, theirs) and commits.contains(root, theirs, commit):
        return
    refspec = f"{commit}:refs/heads/{branch}"
    # A file that a later commit removes is published too.
    unpushed = (commit, "--not", f"--remotes={remote}", "--")
    listing = ("log", "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=A", "--no-show-signature")
    added = git(root, *listing, *unpushed)
    if held := sorted(filter(secrets.is_secret_name, set(split_paths(added)).intersection(changed))):
        fix = f"drop the run; or if the file is harmless, run `git push {remote} {refspec}` and try again"
        raise TfxError(f"nothing was pushed, as {some_of(held)} looks like a secret", fix=fix)
    try:
        git(root, "push", "--quiet", "--no-follow-tags", "--", remote, refspec, hooks=True, seconds=_PUSH_SECONDS)
    except subprocess.TimeoutExpired:
        raise TfxError(f"the push to {remote} did not finish in an hour", fix="try again") from None
