"""A repository cut into regions, each small enough for one worker to read whole."""

import itertools
import os
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.refine.prose import is_document
from tfx_plugin.git import changes, secrets
from tfx_plugin.git.command import TOOL_CACHES, git, split_paths
from tfx_plugin.state.text import some_of

MAX_BYTES, MAX_FILES = 200_000, 150
_RECENT_COMMITS = 300
_GENERATED = ("*.lock", "*-lock.*", "go.sum", "*.min.*", "*.svg", *(f"{cache}/**" for cache in TOOL_CACHES))


@dataclass(frozen=True)
class Region:
    files: list[str]

    @property
    def name(self) -> str:
        return some_of(list(dict.fromkeys(f"{posixpath.dirname(file) or '.'}/" for file in self.files)), 3)


def find_regions(root: Path, paths: Sequence[str], *, with_documents: bool) -> list[Region]:
    """Documents come first, then the code that has changed most often of late."""
    sizes = _text_files(root, paths)
    log = git(root, "log", f"-{_RECENT_COMMITS}", "-z", "--format=", "--name-only", "--no-renames", ok=(0, 128))
    edits = Counter(split_paths(log))
    documents = split({file: size for file, size in sizes.items() if is_document(file) and with_documents})
    code = split({file: size for file, size in sizes.items() if not is_document(file)})
    return documents + sorted(code, key=lambda region: -sum(edits[file] for file in region.files))


def split(sizes: Mapping[str, int]) -> list[Region]:
    """Neighbours stay together, and a folder is cut only if no region could hold it."""

    def fits(files: Sequence[str]) -> bool:
        return len(files) <= MAX_FILES and sum(sizes[file] for file in files) <= MAX_BYTES

    regions: list[list[str]] = []
    for _, group in itertools.groupby(sorted(sizes, key=posixpath.split), posixpath.dirname):
        folder = list(group)
        for piece in [folder] if fits(folder) else [[file] for file in folder]:
            if regions and fits(regions[-1] + piece):
                regions[-1] += piece
            else:
                regions.append(piece)
    return [Region(files) for files in regions]


def _text_files(root: Path, paths: Sequence[str]) -> dict[str, int]:
    wanted = [f":(literal){path}" for path in paths] + [f":(exclude,glob)**/{pattern}" for pattern in _GENERATED]
    listing = git(
        root, "grep", "-Ilz", "--no-color", "--untracked", "--no-recurse-submodules", "", "--", *wanted, ok=(0, 1)
    )
    sizes = {file: os.lstat(root / file).st_size for file in split_paths(listing) if not secrets.is_secret_name(file)}
    return {file: size for file, size in sizes.items() if size <= changes.MAX_FILE_BYTES}
