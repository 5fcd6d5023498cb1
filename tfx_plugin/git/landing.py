"""The user's working tree as a line of commits that branches can start from and be merged into."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.checkout import write_changes
from tfx_plugin.git.command import as_text, git
from tfx_plugin.git.commits import Merged

UNCOMMITTED = "The working tree, with its uncommitted work"
_REFS = "refs/triflux/"


@dataclass(frozen=True)
class BaseRef:
    """Its tip is the working tree as a run last saw or left it, which makes it the base of each later merge."""

    root: Path
    run_id: str

    @property
    def _ref(self) -> str:
        return _REFS + self.run_id

    def tip(self) -> str | None:
        return commits.resolve(self.root, self._ref)

    def catch_up(self, work: Collection[str] = ()) -> str:
        """Commit the tracked files to this ref as they are now.

        Of the untracked files it takes only those that have landed from here, or that the commits in `work` change.
        """
        tip = self.tip()
        parent = tip or commits.resolve(self.root, "HEAD")
        originals = commits.originals_in(self.root, work, since=parent)
        wanted = commits.files_of(self.root, originals) | (commits.entries(self.root, tip) if tip else {})
        tree = commits.working_tree(self.root, including=wanted)
        parents = [*filter(None, [parent]), *originals]
        now = commits.commit(self.root, tree, parents, UNCOMMITTED)
        self.reset(now)
        return now

    def has(self, commit: str) -> bool:
        """Whether that work has landed, or the user has merged it themselves."""
        ends = filter(None, [self.tip(), commits.resolve(self.root, "HEAD")])
        return any(commits.contains(self.root, end, commit) for end in ends)

    def land(self, work: str, worktrees: Sequence[Path] = ()) -> Merged:
        """Bring `work` into the working files, and nowhere else. On a conflict or a full disk nothing changes.

        The work counts as landed only once the files have been read back. `worktrees` are where it was written.
        """
        now = self.catch_up([work])
        merged = commits.merge(self.root, now, work, "Land triflux's work")
        if merged.commit is None:
            return merged
        if refused := write_changes(self.root, now, merged.commit, worktrees):
            return Merged(None, refused)
        self.reset(merged.commit)
        return merged

    def reset(self, commit: str) -> None:
        git(self.root, "update-ref", self._ref, commit)

    def forget(self) -> None:
        git(self.root, "update-ref", "-d", self._ref)


def base_refs(root: Path) -> list[BaseRef]:
    listing = as_text(git(root, "for-each-ref", "--format=%(refname)", _REFS))
    return [BaseRef(root, ref.removeprefix(_REFS)) for ref in listing.split()]
