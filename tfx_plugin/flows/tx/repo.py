"""The user's repository: its working tree, and its branches here and on the remote.

Nothing here overwrites anyone's work.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

from tfx_plugin.flows.tx import checkouts
from tfx_plugin.flows.tx.record import Transaction, stored_transactions
from tfx_plugin.git import commits, secrets
from tfx_plugin.git.command import as_text, find_root, git, is_repository, list_ignored
from tfx_plugin.git.commits import contains, resolve
from tfx_plugin.runs.context import try_to_lock_tree
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.state.text import some_of

KEEP_IGNORED = "--no-overwrite-ignore"


def require_root(cwd: Path) -> Path:
    if not is_repository(root := find_root(cwd)):
        raise Misuse(f"{root} is not in a git repository", fix="run this in one")
    return root


def tree_lock(root: Path) -> BinaryIO:
    with Store() as store:
        owned = try_to_lock_tree(store, root)
    if owned is None:
        raise StillRunning("another run is at work in this tree", fix="`tfx status` shows it; wait for it or cancel it")
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(owned)
        checkouts.repair(root)
        on_failure.pop_all()
    return owned


def branch(root: Path) -> str:
    """Empty on a detached HEAD."""
    return commits.current_branch(root) or ""


def tip(root: Path, ref: str = "HEAD") -> str:
    if commit := resolve(root, ref):
        return commit
    raise Misuse(f"{ref} has no commit", fix="make one, or fetch it")


def current(root: Path, slug: str | None = None) -> Transaction:
    """The transaction whose branch is checked out. A run passes `slug` to require the one that it started with."""
    here = branch(root)
    known = [tx for tx in stored_transactions(root) if slug in (None, tx.slug) and resolve(root, tx.ref)]
    if found := next((tx for tx in known if tx.branch == here), None):
        return found
    fix = f"git switch {known[0].branch}" if known else 'open one: tfx tx open NAME "what to change"'
    raise Misuse(f"{here or 'HEAD'} is not the branch of {slug or 'a transaction'}", fix=fix)


def unfinished(root: Path) -> Transaction:
    """The current transaction, or the one whose branch an interrupted close has already switched away from."""
    here, head = branch(root), resolve(root, "HEAD")
    for tx in stored_transactions(root):
        if (tx.merged and here in ("", tx.base)) or (tx.landing and not here and head == tx.landing.commit):
            return tx
    return current(root)


def ignored_now(root: Path, earlier: Sequence[str] = ()) -> list[str]:
    """What git ignores, and what is left of `earlier`. A folder's name ends in a slash."""
    now = set(list_ignored(root))
    return sorted(now | {name for name in earlier if os.path.lexists(root / name)})


def no_longer_ignored(root: Path, tx: Transaction) -> list[str]:
    """The paths of `tx.ignored` in which git now sees untracked files."""
    seen: set[str] = set()
    for name in commits.untracked(root) if tx.ignored else ():
        seen.update([name], (name[: slash.end()] for slash in re.finditer("/", name)))
    return sorted(seen.intersection(tx.ignored))


def uncommitted(root: Path, tx: Transaction) -> list[str]:
    return checkouts.edited_files(root) + commits.untracked(root, leaving=no_longer_ignored(root, tx))


def require_clean(root: Path, tx: Transaction) -> None:
    if changed := uncommitted(root, tx):
        fix = "commit them, or set them aside with `git stash -u`"
        if submodules := [name for name in changed if (root / name / ".git").exists()]:
            fix += f"; git does neither for what is inside {some_of(submodules)}, so do that there first"
        raise TfxError(f"there are uncommitted changes: {some_of(changed)}", fix=fix)


def require_at(root: Path, tx: Transaction, commit: str) -> None:
    """Require that HEAD is `commit` and that the working tree is clean."""
    if tip(root) != commit:
        raise TfxError(f"HEAD has moved on from {commit[:7]}", fix="run `tfx tx verify` again")
    require_clean(root, tx)


def checkpoint(root: Path, tx: Transaction, message: str, pre_commit: Callable[[str], None]) -> list[str]:
    """Commit all but what was ignored and new files that look like secrets. Returns notices about those."""
    if git(root, "ls-files", "--unmerged"):
        raise TfxError("a merge is unresolved", fix="finish or abort it; `git status` says how")
    run_pre_commit(root, tx, pre_commit)
    ignored, secret = _left_out(root, tx)
    if commits.stage_all(root, leaving=[*ignored, *secret]) != _head_tree(root):
        git(root, "commit", "--quiet", "--no-gpg-sign", "--message", message)
    notices = [f"{name} looks like a secret and was not committed: commit, ignore or delete it" for name in secret]
    if ignored:
        notices.append(f"git no longer ignores {some_of(ignored)}, which stayed out of the commit: look at .gitignore")
    return notices


def run_pre_commit(root: Path, tx: Transaction, pre_commit: Callable[[str], None]) -> None:
    """Show the hook the tree that a checkpoint would commit. One that fails as it reformats files gets a second run."""
    if (tree := _tree_to_commit(root, tx)) == _head_tree(root):
        return
    try:
        pre_commit(tree)
    except TfxError:
        if (reformatted := _tree_to_commit(root, tx)) == tree:
            raise
        pre_commit(reformatted)


def _left_out(root: Path, tx: Transaction) -> tuple[list[str], list[str]]:
    ignored = no_longer_ignored(root, tx)
    return ignored, [name for name in commits.untracked(root, leaving=ignored) if secrets.is_secret_name(name)]


def _tree_to_commit(root: Path, tx: Transaction) -> str:
    ignored, secret = _left_out(root, tx)
    with tempfile.TemporaryDirectory(prefix="tfx-index-") as folder:
        index = Path(shutil.copy2(root / as_text(git(root, "rev-parse", "--git-path", "index")), folder))
        return commits.stage_all(root, index=index, leaving=[*ignored, *secret])


def _head_tree(root: Path) -> str:
    return as_text(git(root, "rev-parse", "HEAD^{tree}"))


def switch(root: Path, *target: str) -> None:
    with checkouts.recorded(root, target[-1]):
        git(root, "switch", "--quiet", KEEP_IGNORED, *target)


def return_to(root: Path, name: str) -> None:
    """Switch to the branch, or detach at its commit if another worktree has it checked out."""
    switch(root, *(["--detach"] if commits.checked_out_in(root, name) not in (None, root) else []), name)


def fast_forward(root: Path, name: str, commit: str) -> None:
    if worktree := commits.checked_out_in(root, name):
        with checkouts.recorded(worktree, commit):
            git(worktree, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-squash", KEEP_IGNORED, commit)
    else:
        git(root, "fetch", "--quiet", ".", f"{commit}:refs/heads/{name}")


def default_branch(root: Path, remote: str) -> str:
    """Empty if git does not know it."""
    target = as_text(git(root, "symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD", ok=(0, 1)))
    return target.removeprefix(f"refs/remotes/{remote}/")


def latest_base(root: Path, tx: Transaction) -> str:
    if tx.remote:
        git(root, "fetch", "--quiet", "--", tx.remote, f"+refs/heads/{tx.base}:{tx.base_ref}")
    return tip(root, tx.base_ref)


def push(root: Path, tx: Transaction, commit: str, pre_push: Callable[[str, str], None]) -> Transaction:
    theirs = commits.remote_tip(root, str(tx.remote), tx.branch)
    if theirs and theirs not in tx.pushed and not (resolve(root, theirs) and contains(root, tx.ref, theirs)):
        fix = f"take them with `git pull --no-rebase {tx.remote} {tx.branch}` and verify again, or delete that branch"
        raise TfxError(f"{tx.branch} on {tx.remote} has commits that were not verified here", fix=fix)
    if theirs != commit:
        pre_push(theirs, commit)
    if commit not in tx.pushed:
        tx = tx.save(root, pushed=[*tx.pushed, commit])
    if theirs != commit:
        _replace_remote_branch(root, tx, theirs, commit)
    return tx


def delete_remote_branch(root: Path, tx: Transaction) -> None:
    """Delete the remote branch, unless someone has added to it."""
    if tx.pushed and (theirs := commits.remote_tip(root, str(tx.remote), tx.branch)) in tx.pushed:
        _replace_remote_branch(root, tx, theirs, "")


def _replace_remote_branch(root: Path, tx: Transaction, old: str, new: str) -> None:
    options = ("--quiet", "--no-follow-tags", f"--force-with-lease={tx.ref}:{old}")
    git(root, "push", *options, "--", str(tx.remote), f"{new}:{tx.ref}")
