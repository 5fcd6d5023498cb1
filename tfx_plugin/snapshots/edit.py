"""Deriving one snapshot from others, so that a run's two snapshots differ only by the run's own changes."""

from collections.abc import Mapping

from tfx_plugin.git.command import folders_above
from tfx_plugin.snapshots.tree import (
    File,
    FileIdentity,
    Folder,
    Private,
    PrivateFile,
    Tree,
    changed_files,
)


def without_changes(before: Tree, after: Tree, now: Tree) -> Tree:
    """`now`, with the files that still are as `after` changed them put back as in `before`."""
    old, new, present = before.whole(), after.whole(), now.whole()
    files = {
        path: old.file(path)
        for path in changed_files(old, new)
        if present.file(path) == new.file(path) and not present.hides(path)
    }
    result = with_files(now, files, like=before)
    for folder in before.folders.keys() - new.folders.keys() - present.folders.keys() - result.folders.keys():
        result.folders[folder] = Folder(before.folders[folder].mode, now.store.put_json({}))
    return result


def with_files(tree: Tree, files: Mapping[str, File | None], *, like: Tree) -> Tree:
    """`tree` with these files, each as public or private as it is in `like`. None removes one."""
    old = tree.private or Private({}, {}, tree.unseen)
    private = Private(dict(old.folders), dict(old.files), dict(old.unseen))
    result = Tree(tree.store, dict(tree.folders), dict(tree.unseen), private)
    listings: dict[str, dict[str, File]] = {}
    for path, file in files.items():
        name = path.rpartition("/")[2]
        folder = path.removesuffix(name)
        if file:
            _add_folders(result, private, path, like)
        private.files.pop(path, None)
        result.unseen.pop(path, None)
        if folder in result.folders:
            listings.setdefault(folder, dict(tree.files_in(folder))).pop(name, None)
        if file and folder in result.folders and not like.hides(path):
            listings[folder][name] = file
        elif file:
            known = like.private.files.get(path) if like.private else None
            identity = known.identity if known else FileIdentity(0, 0)
            private.files[path] = PrivateFile(*file, *identity)
            if folder in result.folders:
                result.unseen[path] = identity
    for folder, listing in listings.items():
        result.folders[folder] = Folder(result.folders[folder].mode, tree.store.put_json(listing))
    return result


def _add_folders(tree: Tree, private: Private, path: str, like: Tree) -> None:
    for folder in folders_above(path):
        if folder in tree.folders or folder in private.folders:
            continue
        mode = (like.whole().folders.get(folder) or tree.folders[""]).mode
        if like.hides(folder) or tree.hides(folder):
            private.folders[folder] = mode
            if not tree.hides(folder):
                tree.unseen[folder] = FileIdentity(0, 0)
        else:
            tree.folders[folder] = Folder(mode, tree.store.put_json({}))
