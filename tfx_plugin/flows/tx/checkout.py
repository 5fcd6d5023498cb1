"""The user's working tree and branches, here and on the remote. Nothing here overwrites anyone's work."""

from pathlib import Path
from typing import BinaryIO

from tfx_plugin.flows.tx.record import Transaction, stored
from tfx_plugin.git import commits, secrets
from tfx_plugin.git.command import as_text, find_root, git, is_repository, split_paths
from tfx_plugin.git.commits import contains, resolve
from tfx_plugin.runs.context import try_to_lock_tree
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse, StillRunning, TfxError
from tfx_plugin.state.text import some_of

KEEP_IGNORED = "--no-overwrite-ignore"


def repository(cwd: Path) -> Path:
    if not is_repository(root := find_root(cwd)):
        raise Misuse(f"{root} is not in a git repository", fix="run this in one")
    return root


def tree_lock(root: Path) -> BinaryIO:
    with Store() as store:
        owned = try_to_lock_tree(store, root)
    if owned is None:
        raise StillRunning("another run is at work in this tree", fix="`tfx status` shows it; wait for it or cancel it")
    return owned


def branch(root: Path) -> str:
    """Empty on a detached HEAD."""
    return as_text(git(root, "branch", "--show-current"))


def tip(root: Path, ref: str = "HEAD") -> str:
    if commit := resolve(root, ref):
        return commit
    raise Misuse(f"{ref} has no commit", fix="make one, or fetch it")


def setting(root: Path, *query: str) -> str:
    return as_text(git(root, "config", *query, ok=(0, 1)))


def current(root: Path, slug: str | None = None) -> Transaction:
    """The one whose branch is checked out. A run names the one that it began with."""
    here, known = branch(root), [tx for tx in stored(root) if slug in (None, tx.slug) and resolve(root, tx.ref)]
    if found := next((tx for tx in known if tx.branch == here), None):
        return found
    fix = f"git switch {known[0].branch}" if known else 'open one: tfx tx open NAME "what to change"'
    raise Misuse(f"{here or 'HEAD'} is not the branch of {slug or 'a transaction'}", fix=fix)


def unfinished(root: Path) -> Transaction:
    """The current one, or that whose branch an interrupted close had left."""
    here, head = branch(root), resolve(root, "HEAD")
    for tx in stored(root):
        if (tx.merged and here in ("", tx.base)) or (tx.landing and not here and head == tx.landing.commit):
            return tx
    return current(root)


def uncommitted(root: Path) -> list[str]:
    entries = split_paths(git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"))
    return [entry[3:] for entry in entries] + commits.untracked(root)


def require_clean(root: Path) -> None:
    if changed := uncommitted(root):
        fix = "commit them, or set them aside with `git stash -u`"
        if submodules := [name for name in changed if (root / name / ".git").exists()]:
            fix += f"; git does neither for what is inside {some_of(submodules)}, so do that there first"
        raise TfxError(f"there are uncommitted changes: {some_of(changed)}", fix=fix)


def require_at(root: Path, commit: str) -> None:
    """What is in the working tree is that commit, and nothing else."""
    if tip(root) != commit:
        raise TfxError(f"HEAD has moved on from {commit[:7]}", fix="run `tfx tx verify` again")
    require_clean(root)


def checkpoint(root: Path, message: str) -> list[str]:
    """Commit all but the new files that look like secrets, which are returned."""
    if git(root, "ls-files", "--unmerged"):
        raise TfxError("a merge is unresolved", fix="finish or abort it; `git status` says how")
    left = [name for name in commits.untracked(root) if secrets.is_secret_name(name)]
    if commits.stage_all(root, leaving=left) != as_text(git(root, "rev-parse", "HEAD^{tree}")):
        git(root, "commit", "--quiet", "--no-gpg-sign", "--message", message)
    return left


def switch(root: Path, *target: str) -> None:
    git(root, "switch", "--quiet", KEEP_IGNORED, *target)


def return_to(root: Path, name: str) -> None:
    """Only to its commit, if another worktree has the branch."""
    switch(root, *(["--detach"] if _holder(root, name) not in (None, root) else []), name)


def fast_forward(root: Path, name: str, commit: str) -> None:
    if holder := _holder(root, name):
        git(holder, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-squash", KEEP_IGNORED, commit)
    else:
        git(root, "fetch", "--quiet", ".", f"{commit}:refs/heads/{name}")


def _holder(root: Path, name: str) -> Path | None:
    folder = as_text(git(root, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{name}"))
    return Path(folder).resolve() if folder else None


def remote_of(root: Path, branch: str) -> str | None:
    remotes = as_text(git(root, "remote")).splitlines()
    choices = [setting(root, f"branch.{branch}.remote"), "origin", *remotes]
    return next((name for name in choices if name in remotes), None)


def default_branch(root: Path, remote: str) -> str:
    """Empty if git does not know it."""
    target = as_text(git(root, "symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD", ok=(0, 1)))
    return target.removeprefix(f"refs/remotes/{remote}/")


def latest_base(root: Path, tx: Transaction) -> str:
    if tx.remote:
        git(root, "fetch", "--quiet", "--", tx.remote, f"+refs/heads/{tx.base}:{tx.base_ref}")
    return tip(root, tx.base_ref)


def push(root: Path, tx: Transaction, commit: str) -> Transaction:
    theirs = _remote_tip(root, tx)
    if theirs and theirs not in tx.pushed and not (resolve(root, theirs) and contains(root, tx.ref, theirs)):
        fix = f"take them with `git pull --no-rebase {tx.remote} {tx.branch}` and verify again, or delete that branch"
        raise TfxError(f"{tx.branch} on {tx.remote} has commits that were not verified here", fix=fix)
    if commit not in tx.pushed:
        tx = tx.save(root, pushed=[*tx.pushed, commit])
    if theirs != commit:
        _replace_remote_branch(root, tx, theirs, commit)
    return tx


def delete_remote_branch(root: Path, tx: Transaction) -> None:
    """Delete the remote branch, unless someone has added to it."""
    if tx.pushed and (theirs := _remote_tip(root, tx)) in tx.pushed:
        _replace_remote_branch(root, tx, theirs, "")


def _remote_tip(root: Path, tx: Transaction) -> str:
    return as_text(git(root, "ls-remote", "--", str(tx.remote), tx.ref)).partition("\t")[0]


def _replace_remote_branch(root: Path, tx: Transaction, old: str, new: str) -> None:
    """With the user's pre-push hook, which may scan for secrets or upload LFS files."""
    # The last value is our own, which switches hooks off.
    configured = setting(root, "--type=path", "--get-all", "core.hooksPath").splitlines()[:-1]
    hooks = configured[-1] if configured else root / as_text(git(root, "rev-parse", "--git-common-dir")) / "hooks"
    options = ("--quiet", "--no-follow-tags", f"--force-with-lease={tx.ref}:{old}")
    git(root, "-c", f"core.hooksPath={hooks}", "push", *options, "--", str(tx.remote), f"{new}:{tx.ref}")
