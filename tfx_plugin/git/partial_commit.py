"""Committing some changes as the user, while all else that they have staged or edited stays as it is."""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import as_text, feed_git, folders_above, git, hooks_folder, is_repository, join_paths
from tfx_plugin.state import files
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import some_of

Version = Callable[[str], tuple[int, bytes] | None]
"""A file's mode and content at some moment, or None if it was not there."""

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply")
_HOOK_SETTINGS = re.compile(
    r"""(?x) (^|/) (
          \.(husky|githooks|lefthook|git-hooks)/.* | \.pre-commit-(config|hooks)\.ya?ml | prek\.toml
        | \.?lefthook[\w.-]* | \.(huskyrc|lintstagedrc|commitlintrc|overcommit|gitconfig)[\w.]*
        | (husky|lint-staged|commitlint)\.config\.\w+ | \.?simple-git-hooks\.\w+
    ) $"""
)
_PACKAGE_HOOK_KEYS = ("scripts", "husky", "lint-staged", "simple-git-hooks", "pre-commit", "commitlint")
_HOOK_BYTES = 200_000


class MixedLines(TfxError):
    def __init__(self, files: Sequence[str]) -> None:
        message = f"the run's changes cannot be told apart from other uncommitted work in {some_of(files)}"
        super().__init__(message, fix="commit that work first, or choose the lines yourself with `git add -p`")
        self.files = files


def commit_changes(
    root: Path, edits: Sequence[tuple[Collection[str], Version, Version]], message: str, *, made: str | None = None
) -> str | None:
    """Apply each edit, given as its files before and after, to HEAD and the index. None if HEAD has them all.

    `made` is the commit of an earlier call that was interrupted, and may not have reached the index.
    """
    _require_settled(root)
    empty = as_text(feed_git(root, b"", "mktree"))
    head = commits.resolve(root, "HEAD")
    old = tree = commits.tree_of(root, head) if head else empty
    with commits.copy_of_index(root) as index:
        old_staged = staged = as_text(git(root, "write-tree", index=index))
    for names, before, after in edits:
        base = _bare_commit(root, _with_files(root, tree, names, before))
        work = commits.commit(root, _with_files(root, tree, names, after), [base], "The run's work")
        tree, staged = (_apply(root, base, work, onto) for onto in (tree, staged))
    if tree != old:
        with commits.copy_of_index(root) as index:
            git(root, "read-tree", "--reset", "--no-recurse-submodules", tree, index=index)
            (note := index.with_name("message")).write_text(message, encoding="utf-8")
            git(root, "commit", "--quiet", "--cleanup=whitespace", f"--file={note}", index=index, hooks=True)
        head = made = commits.resolve(root, "HEAD")
    if not (made and head):
        return None
    updates = {name: change.new for name, change in commits.changes(root, old_staged, staged).items()}
    # What a hook has reformatted would otherwise show as staged in reverse.
    users = commits.changes(root, tree, staged)
    updates |= {name: change.new for name, change in commits.changes(root, tree, head).items() if name not in users}
    commits.edit_index(root, updates)
    return made


def _require_settled(root: Path) -> None:
    git_dir = root / as_text(git(root, "rev-parse", "--git-dir"))
    if any((git_dir / name).exists() for name in _UNDER_WAY) or git(root, "ls-files", "--unmerged"):
        raise TfxError("a merge, rebase or cherry-pick is under way", fix="finish or abort it; `git status` says how")
    if (git_dir / "index.lock").exists():
        raise TfxError("another git command is at work here", fix=f"wait for it, or remove {git_dir / 'index.lock'}")


def _with_files(root: Path, tree: str, names: Collection[str], version: Version) -> str:
    """The files go through git's filters and its rules for line endings, as with `git add`."""
    if inner := [name for name in names if any(is_repository(root / top) for top in folders_above(name))]:
        raise TfxError(f"{some_of(inner)} is in a submodule or a nested repository", fix="commit it there, with git")
    git_dir = as_text(git(root, "rev-parse", "--absolute-git-dir"))
    with tempfile.TemporaryDirectory(prefix="tfx-commit-") as folder, commits.index_of(root, tree) as index:
        present = []
        for name in names:
            if found := version(name):
                present.append(name)
                (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                if stat.S_ISLNK(found[0]):
                    path.symlink_to(os.fsdecode(found[1]))
                else:
                    path.write_bytes(found[1])
                    path.chmod(0o755 if found[0] & stat.S_IXUSR else 0o644)
        feed_git(
            root, join_paths({*names} - {*present}), "update-index", "--force-remove", "-z", "--stdin", index=index
        )
        commits.stage(Path(folder), present, f"--git-dir={git_dir}", "--work-tree=.", index=index)
        return as_text(git(root, "write-tree", index=index))


def _bare_commit(root: Path, tree: str) -> str:
    return commits.commit(root, tree, [], "The files before the run")


def _apply(root: Path, base: str, work: str, tree: str) -> str:
    merged = commits.merge(root, commits.commit(root, tree, [base], "The user's side"), work, "Both")
    if merged.commit is None:
        raise MixedLines(merged.conflicts)
    return commits.tree_of(root, merged.commit)


def edited_hooks(root: Path, changed: Collection[str], packages: Mapping[str, tuple[object, object]]) -> list[str]:
    """The changed files that are hooks, or tell a hook what to run. `packages` has each package.json, then and now."""
    folder = hooks_folder(root)
    hooks = [folder / name for name in files.names_in(str(folder)) if not name.endswith(".sample")]
    if folder.name == "_":  # Husky's stubs call the scripts in the folder above.
        hooks += folder.parent.iterdir()
    hooks = [hook for hook in hooks if hook.is_file()]
    settings = [path for path in root.iterdir() if path.is_file() and _HOOK_SETTINGS.search(path.name)]
    called = "\n".join(files.head(path, _HOOK_BYTES)[0] for path in (*hooks, *settings))
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", called)}
    words |= {word[slash.end() :] for word in words if len(word) < 300 for slash in re.finditer("/", word)}
    targets = {hook.resolve() for hook in hooks}

    def is_hook(name: str) -> bool:
        if name in packages:
            then, now = packages[name]
            return any(files.field(then, key) != files.field(now, key) for key in _PACKAGE_HOOK_KEYS)
        return bool(_HOOK_SETTINGS.search(name)) or name in words or (root / name).resolve() in targets

    return [name for name in changed if (root / name).is_relative_to(folder) or (hooks and is_hook(name))]
