"""Writing out a commit's files so that they can be read, while no tool takes one for its own settings."""

import errno
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tfx_plugin.git import commits, secrets
from tfx_plugin.git.command import feed_git, git, split_paths
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.paths import PROTECTED

SUFFIX = ".under-review"
MAX_FILE_BYTES = 16 * 2**20
MAX_BYTES = 4 * 2**30
_BATCH_BYTES = 32 * 2**20
_BAD_NAME = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
# Git takes a folder with a HEAD for a repository and obeys its config. Windows runs programs from the working folder.
_ACTED_ON = re.compile(
    r"(?s)\.(?!github$).*|(agents|claude|gemini)(\.\w+)?\.md|head|bunfig\.toml|.*\.(exe|com|bat|cmd|under-review)"
)

_STEERS = re.compile(r"\.(env|mcp\.json|geminiignore|gitattributes|gitmodules)|(agents|claude|gemini)(\.\w+)?\.md")


class Blob(NamedTuple):
    name: str
    mode: str
    id: str
    size: int


def exported_name(name: str) -> str:
    """With the suffix on each part that git, a CLI or a search tool would act on."""
    return "/".join(part + SUFFIX * _is_acted_on(part) for part in name.split("/"))


def original_name(name: str) -> str:
    return re.sub(rf"{re.escape(SUFFIX)}(?=$|[/:#])", "", name)


def _is_acted_on(part: str) -> bool:
    return any(map(_ACTED_ON.fullmatch, _spellings(part)))


def _spellings(part: str) -> tuple[str, str]:
    """macOS and Windows take several for one name."""
    folded = "".join(char for char in unicodedata.normalize("NFKC", part) if unicodedata.category(char) != "Cf")
    return folded.casefold(), folded.rstrip(". ").casefold()


def changed_settings(root: Path, base: str, head: str) -> dict[str, commits.Change]:
    """The changes to files that would steer git, triflux or a CLI in an ordinary checkout."""

    def steers(name: str) -> bool:
        forms = (form for part in name.split("/") for form in _spellings(part))
        return any(form in PROTECTED or _STEERS.fullmatch(form) for form in forms)

    return {name: change for name, change in commits.changes(root, base, head).items() if steers(name)}


def with_settings_of(root: Path, base: str, head: str) -> str:
    """A commit like `head`, but with those files as `base` has them."""
    edits = {name: change.old for name, change in changed_settings(root, base, head).items()}
    return commits.commit(root, commits.edited_tree(root, head, edits), [head], "With the settings of the base")


def blobs(root: Path, commit: str) -> list[Blob]:
    rows = (row.partition("\t") for row in split_paths(git(root, "ls-tree", "-r", "-l", "-z", "--full-tree", commit)))
    listed = ((name, *about.split()) for about, _, name in rows)
    return [Blob(name, mode, oid, int(size)) for name, mode, kind, oid, size in listed if kind == "blob"]


def export(root: Path, commit: str, folder: Path) -> None:
    """No filter or hook runs, and a link becomes a file with its target's name. Secret and huge files are left out."""
    wanted = [blob for blob in blobs(root, commit) if blob.size <= MAX_FILE_BYTES]
    if sum(blob.size for blob in wanted) > MAX_BYTES:
        raise Misuse(f"commit {commit[:12]} has over 4 GB of files", fix="check it out, and review it with --base")
    for blob, content in _contents(root, wanted):
        parts = exported_name(blob.name).split("/")
        if secrets.is_secret_name(blob.name) or any(not part or os.path.basename(part) != part for part in parts):
            continue
        try:
            (path := folder.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if blob.mode == "100755":
                path.chmod(0o755)
        except OSError as error:
            # This file system cannot hold the name. The file is still in the diff.
            if error.errno not in _BAD_NAME:
                raise TfxError(f"cannot write in {folder}: {error.strerror}", fix="free some space there") from None


def _contents(root: Path, wanted: list[Blob]) -> Iterator[tuple[Blob, bytes]]:
    batches: dict[int, list[Blob]] = {}
    total = 0
    for blob in wanted:
        total += blob.size
        batches.setdefault(total // _BATCH_BYTES, []).append(blob)
    for batch in batches.values():
        ids = "".join(f"{blob.id}\n" for blob in batch).encode()
        answers = io.BytesIO(feed_git(root, ids, "cat-file", "--batch"))
        for blob in batch:
            answers.readline()
            yield blob, answers.read(blob.size + 1)[:-1]
