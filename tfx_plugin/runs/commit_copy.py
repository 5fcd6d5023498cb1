"""The worktree in which readers see a commit that the user has not checked out.

It is a worktree so that each lane takes the project's settings from the user's checkout, as it does for a team.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from tfx_plugin import sandbox
from tfx_plugin.git.command import git
from tfx_plugin.git.export import export, exported_name
from tfx_plugin.git.worktrees import worktrees_locked
from tfx_plugin.runs.context import Reading, RunContext
from tfx_plugin.runs.records import decode, encode

_STEP = "reading"
# The CLIs read these in the worktree itself, and the user's denials are in them.
_FROM_THE_USER = (".claude/settings.json", ".geminiignore")


@contextlib.contextmanager
def reading(ctx: RunContext, what: Reading) -> Iterator[None]:
    """While this is open, the run's readers judge by the base's rules and, with `on_copy`, work in the copy."""
    run = ctx.run
    run.store.save_step(run.id, _STEP, encode(what))
    with contextlib.ExitStack() as stack:
        if what.on_copy:
            ctx.commit_copy = stack.enter_context(_copy(run.root, run.record.folder / f"{run.id}-commit", what))
        ctx.reading = what
        try:
            yield
        finally:
            ctx.reading = ctx.commit_copy = None


def continued(ctx: RunContext) -> contextlib.AbstractContextManager[None]:
    """A reply reads what the conversation that it continues has read, and under the same limits."""
    earlier = (ctx.run.request.continues or "").partition(".")[0]
    saved = ctx.run.store.step(earlier, _STEP)
    return reading(ctx, decode(Reading, saved)) if saved else contextlib.nullcontext()


@contextlib.contextmanager
def _copy(root: Path, folder: Path, what: Reading) -> Iterator[Path]:
    assert what.head
    shutil.rmtree(folder, ignore_errors=True)
    with worktrees_locked(root):
        git(root, "worktree", "add", "--quiet", "--force", "--no-checkout", "--detach", str(folder), what.head)
    try:
        export(root, what.head, folder)
        _remove_denied(root, folder)
        for name in _FROM_THE_USER:
            if os.path.isfile(root / name):
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(root / name, folder / name)
        # Git would take .gitattributes from the index, and only a reader with a shell has a use for one.
        if not what.is_untrusted:
            git(folder, "read-tree", "--no-recurse-submodules", "HEAD")
        yield folder.resolve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with worktrees_locked(root):
            git(root, "worktree", "remove", "--force", str(folder), ok=(0, 128))


def _remove_denied(root: Path, folder: Path) -> None:
    """What the user keeps from one CLI is kept from all, also where only its name in the copy differs."""
    root, folder = root.resolve(), folder.resolve()
    for denied in map(Path, sandbox.read_denials(os.environ, sandbox.Policy("write", folder, root))[0]):
        for top in (folder, root):
            if top in denied.parents and denied != folder / ".git":
                path = denied if top == folder else folder / exported_name(denied.relative_to(root).as_posix())
                if path.is_dir():
                    shutil.rmtree(path)
                elif path.exists():
                    path.unlink()
