"""Fetching the base, and pushing a transaction's branch without overwriting anyone's work."""

from pathlib import Path

from tfx_plugin.flows.tx import checkout
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.git.command import as_text, git
from tfx_plugin.git.commits import contains, resolve
from tfx_plugin.state.errors import TfxError


def of_branch(root: Path, branch: str) -> str | None:
    remotes = as_text(git(root, "remote")).splitlines()
    choices = [checkout.setting(root, f"branch.{branch}.remote"), "origin", *remotes]
    return next((name for name in choices if name in remotes), None)


def default_branch(root: Path, remote: str) -> str:
    """Empty if git does not know it."""
    target = as_text(git(root, "symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD", ok=(0, 1)))
    return target.removeprefix(f"refs/remotes/{remote}/")


def latest_base(root: Path, tx: Transaction) -> str:
    if tx.remote:
        git(root, "fetch", "--quiet", "--", tx.remote, f"+refs/heads/{tx.base}:{tx.base_ref}")
    return checkout.tip(root, tx.base_ref)


def push(root: Path, tx: Transaction, commit: str) -> Transaction:
    theirs = _tip(root, tx)
    if theirs and theirs not in tx.pushed and not (resolve(root, theirs) and contains(root, tx.ref, theirs)):
        fix = f"take them with `git pull --no-rebase {tx.remote} {tx.branch}` and verify again, or delete that branch"
        raise TfxError(f"{tx.branch} on {tx.remote} has commits that were not verified here", fix=fix)
    if commit not in tx.pushed:
        tx = tx.save(root, pushed=[*tx.pushed, commit])
    if theirs != commit:
        _replace(root, tx, theirs, commit)
    return tx


def withdraw(root: Path, tx: Transaction) -> None:
    """Delete the remote branch, unless someone has added to it."""
    if tx.pushed and (theirs := _tip(root, tx)) in tx.pushed:
        _replace(root, tx, theirs, "")


def _tip(root: Path, tx: Transaction) -> str:
    return as_text(git(root, "ls-remote", "--", str(tx.remote), tx.ref)).partition("\t")[0]


def _replace(root: Path, tx: Transaction, old: str, new: str) -> None:
    """With the user's pre-push hook, which may scan for secrets or upload LFS files."""
    # The last value is our own, which switches hooks off.
    configured = checkout.setting(root, "--type=path", "--get-all", "core.hooksPath").splitlines()[:-1]
    hooks = configured[-1] if configured else root / as_text(git(root, "rev-parse", "--git-common-dir")) / "hooks"
    options = ("--quiet", "--no-follow-tags", f"--force-with-lease={tx.ref}:{old}")
    git(root, "-c", f"core.hooksPath={hooks}", "push", *options, "--", str(tx.remote), f"{new}:{tx.ref}")
