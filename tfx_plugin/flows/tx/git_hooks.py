"""The user's git hooks. They run in the check's sandbox, since a worker may have edited the scripts that they call."""

import dataclasses
import os
import re
import shlex
import shutil
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.settings import Limits, SandboxSettings
from tfx_plugin.flows.tx import repo
from tfx_plugin.flows.tx.record import Transaction
from tfx_plugin.git import commits
from tfx_plugin.git.command import as_text, git, hooks_folder
from tfx_plugin.runs.process import explain_failure, inherited_env, run_in_sandbox, sandbox_policy
from tfx_plugin.runs.records import Check
from tfx_plugin.state import files, paths, programs
from tfx_plugin.state.errors import TfxError

_OUTPUT_BYTES = 4000
_LFS_SECONDS = 3600


class Refused(TfxError):
    """A hook ran and failed. The message ends with what it printed."""


@dataclass(frozen=True)
class GitHooks:
    root: Path
    tx: Transaction
    sandbox: SandboxSettings
    limits: Limits
    keep_going: Callable[[], bool] = lambda: True

    def pre_commit(self, tree: str) -> None:
        """For a commit of `tree`, which the working tree holds, on top of HEAD."""
        fix = "correct the files and commit them yourself, or set them aside with `git stash -u`"
        self._run("pre-commit", "HEAD", tree, fix=fix)

    def approve_commit(self, commit: str) -> None:
        """For a commit that is made already, and checked out."""
        self._run("pre-commit", f"{commit}^", commit, fix="correct that, commit, and verify again")
        message = as_text(git(self.root, "log", "-1", "--no-show-signature", "--format=%B", commit))
        fix = "the message comes from --type and the goal: abort, open with others, and merge the kept branch"
        self._run("commit-msg", f"{commit}^", commit, message=message, fix=fix)

    def pre_push(self, old: str, new: str) -> None:
        remote, ref = str(self.tx.remote), self.tx.ref
        url = as_text(git(self.root, "remote", "get-url", "--push", "--", remote))
        update = f"{ref} {new} {ref} {old or '0' * len(new)}\n"
        self._run("pre-push", new, new, args=(remote, url), stdin=update, fix="correct that, then close again")
        if git(self.root, "ls-files", ":(attr:filter=lfs)") and programs.find("git-lfs"):
            # This is the work of Git LFS's hook, which has neither the network nor the user's credentials.
            programs.output(
                ["git", "lfs", "push", remote, new], cwd=self.root, env=inherited_env(), seconds=_LFS_SECONDS
            )

    def _run(
        self, name: str, head: str, tree: str, *, fix: str, args: Sequence[str] = (), stdin: str = "", message: str = ""
    ) -> None:
        hook = hooks_folder(self.root) / name
        original = self._before_the_work(hook)
        if original is None and not (hook.is_file() and os.access(hook, os.X_OK)):
            return
        with tempfile.TemporaryDirectory(dir=paths.private_state_dir("git-hooks"), ignore_cleanup_errors=True) as top:
            scratch, log = Path(top, "scratch").resolve(), Path(top, "log")
            git_dir = self._stand_in(scratch / "git", head, tree)
            if original is not None:
                hook = _among_its_siblings(hook, original, scratch / "hooks")
            (scratch / "stdin").write_bytes(os.fsencode(stdin))
            if message:
                (git_dir / "COMMIT_EDITMSG").write_bytes(os.fsencode(message))
                args = [str(git_dir / "COMMIT_EDITMSG")]
            # Set here because the sandbox would point it at an empty cache, which pre-commit cannot fill offline.
            command = f"PRE_COMMIT_HOME={shlex.quote(_pre_commit_home())} " * (self.sandbox.access == "write")
            command += f"{shlex.join([str(hook), *args])} < {shlex.quote(str(scratch / 'stdin'))}"
            env = {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.root), "GIT_LFS_SKIP_PUSH": "1"}
            policy = sandbox_policy(self.sandbox, self.root, self.root)
            policy = dataclasses.replace(policy, writable=[*policy.writable, scratch])
            owner, check = f"{uuid.uuid4().hex}.{name}", Check(command, str(self.root))
            if run_in_sandbox(owner, check, policy, log, self.limits, self.keep_going, env).passed:
                return
            output = files.last_lines(log, _OUTPUT_BYTES).strip()
        needs = explain_failure(self.sandbox, self.root, output)
        fix = re.sub("^The check", "the hook", needs) if needs else fix
        raise Refused(f"your {name} hook failed:\n{output}".rstrip(":\n"), fix=fix)

    def _common_dir(self) -> Path:
        return self.root / as_text(git(self.root, "rev-parse", "--git-common-dir"))

    def _before_the_work(self, hook: Path) -> bytes | None:
        """A hook that the base tracks, if the transaction has changed or removed it."""
        if not (hook.is_relative_to(self.root) and commits.resolve(self.root, self.tx.base_ref)):
            return None
        name = hook.relative_to(self.root).as_posix()
        entry = git(self.root, "--literal-pathspecs", "ls-tree", self.tx.base_ref, "--", name)
        if not entry.startswith(b"100755"):
            return None
        content = git(self.root, "cat-file", "blob", f"{self.tx.base_ref}:{name}")
        is_same = hook.is_file() and os.access(hook, os.X_OK) and hook.read_bytes() == content
        return None if is_same else content

    def _stand_in(self, git_dir: Path, head: str, tree: str) -> Path:
        """A repository that a hook may write, as lint-staged and pre-commit do. Only the hook uses it afterwards."""
        common, own = self._common_dir(), (f"--git-dir={git_dir}", f"--work-tree={self.root}")
        git(self.root, "clone", "--quiet", "--mirror", "--shared", "--template=", "--", str(self.root), str(git_dir))
        git(git_dir, "config", "--remove-section", "remote.origin", ok=(0, 128))
        git(git_dir, "config", "core.bare", "false")
        git(git_dir, "config", "include.path", str(common / "config"))
        # A clone of a shallow repository shares no objects.
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(f"{common / 'objects'}\n"))
        if (common / "info").is_dir():
            shutil.copytree(common / "info", git_dir / "info", dirs_exist_ok=True)
        git(self.root, *own, "update-ref", self.tx.ref, repo.tip(self.root, head))
        git(self.root, *own, "symbolic-ref", "HEAD", self.tx.ref)
        git(self.root, *own, "read-tree", tree)
        git(self.root, *own, "update-index", "-q", "--refresh", ok=(0, 1))
        return git_dir


def _among_its_siblings(hook: Path, content: bytes, folder: Path) -> Path:
    """Hooks often load a file from their own folder."""
    folder.mkdir()
    for name in set(files.names_in(str(hook.parent))) - {hook.name}:
        (folder / name).symlink_to(hook.parent / name)
    (folder / hook.name).write_bytes(content)
    (folder / hook.name).chmod(0o755)
    return folder / hook.name


def _pre_commit_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return os.environ.get("PRE_COMMIT_HOME") or str(Path(cache, "pre-commit"))
