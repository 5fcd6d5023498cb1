"""One task in a worktree of its own, from HEAD, which ends in a commit on a branch."""

import dataclasses
from pathlib import Path

from tfx_plugin.git import commits
from tfx_plugin.git.command import GitFailed, as_text, git, is_repository
from tfx_plugin.git.landing import UNCOMMITTED
from tfx_plugin.git.worktrees import Worktree, free_branch_name
from tfx_plugin.runs import branch_runs, lookup
from tfx_plugin.runs.branch_runs import BranchParams
from tfx_plugin.runs.context import Draft, RunContext
from tfx_plugin.runs.records import Branch
from tfx_plugin.runs.run import Cancelled, NotDone, Run, save_report
from tfx_plugin.runs.worktrees import inside, open_branch, set_aside_unsaved, worktree_folder, worktree_of
from tfx_plugin.state import files
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import one_line
from tfx_plugin.steps import fixing_on_branch, pulls
from tfx_plugin.steps.fixing import Fix, named_findings
from tfx_plugin.steps.proof import prover_in_worktree
from tfx_plugin.steps.retry import PERSISTENT, stop_if_it_asked
from tfx_plugin.steps.workers import commit_all

_UNFINISHED = " (unfinished work by triflux)"
_ANSWER_BYTES = 1_000_000
_MAX_NAME_BYTES = 200


def prepare_branch(draft: Draft, params: BranchParams) -> BranchParams:
    """Settles where the branch starts, and refuses what would only fail after the work."""
    root, request = draft.root, draft.request
    if not is_repository(root):
        raise Misuse(f"a branch needs a git repository, and {root} is not one", fix="run `git init` there")
    if not (start := commits.resolve(root, "HEAD")):
        raise Misuse("a branch starts from HEAD, and there is no commit yet", fix="make one")
    if request.retry in PERSISTENT and not (request.check or draft.lanes.settings.project_check):
        raise Misuse(f"on a branch, --retry {request.retry} needs a check that you name", fix="pass --check")
    if params.branch_name is not None:
        _require_free(root, params.branch_name)
    base = commits.current_branch(root)
    params = dataclasses.replace(params, start=start, base=base)
    if params.fixes:
        params = fixing_on_branch.prepare(draft, params)
    if params.open_pr:
        pulls.pull_base(root, params.base, params.start, params.branch_name)
    if params.base == base and git(root, "status", "--porcelain", "--untracked-files=normal"):
        draft.notices.append("the work starts from HEAD, without your uncommitted changes")
    return params


def _require_free(root: Path, name: str) -> None:
    is_plain = (
        name not in ("HEAD", "@")
        and not name.startswith(("-", "refs/"))
        and len(name.encode(errors="replace")) <= _MAX_NAME_BYTES
    )
    if not (
        is_plain
        and git(root, "check-ref-format", "--normalize", f"refs/heads/{name}", ok=(0, 1))
        and "//" not in f"/{name}"
    ):
        raise Misuse(f"'{one_line(name, 80)}' cannot name a branch", fix="use letters, digits, hyphens and slashes")
    for other in as_text(git(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).splitlines():
        # Refs are files, so `a` rules out `a/b`, and on macOS and Windows `A` too.
        short, long = sorted((f"{name}/".casefold(), f"{other}/".casefold()), key=len)
        if long.startswith(short):
            raise Misuse(f"there is a branch {other} already", fix="choose another name with --branch-name")


def work_on_branch(ctx: RunContext, params: BranchParams) -> None:
    run = ctx.run
    commit = run.step(branch_runs.COMMIT, str, lambda: _work(ctx, params))
    ctx.tree.is_unproven = False  # The proof is of the commit, whatever happens in the user's tree.
    worktree = worktree_of(run, run.record.branches[0])
    if worktree.path.exists() and not worktree.uncommitted():
        # Git lets nobody switch to a branch that a worktree has.
        set_aside_unsaved(run, worktree, "work", run.store.jobs(run.id)[0].started)
        worktree.close()
    _report(run, commit)
    if params.open_pr:
        run.stop_if_cancelled()
        try:
            pulls.publish_branch(run.store, run.record, commit)
        except TfxError as failure:
            message = f"the work is on {worktree.branch}, but its pull request is not up to date: {failure.message}"
            raise NotDone("partial", message, fix=f"{failure.fix}; `tfx resume {run.id}` tries again") from None
        _report(run, commit)
    elif pull := branch_runs.pull_of(run.store, run.record):
        run.notice(f"{pull.url} lacks this commit until you run `tfx pr {run.id}`")


def _report(run: Run, commit: str) -> None:
    pull, answer = branch_runs.pull_of(run.store, run.record), run.record.answer_path
    fields = {"commit": commit, "pull_request": pull and pull.number, "pull_request_url": pull and pull.url}
    save_report(run, files.head(Path(answer), _ANSWER_BYTES)[0] if answer else "", fields)


def _work(ctx: RunContext, params: BranchParams) -> str:
    run, request = ctx.run, ctx.run.request
    if not run.record.branches:
        (_take_over if request.continues else _create)(run, params)
    _require_workable(run, run.record.branches[0], params.start)
    worktree = open_branch(run, "work", run.record.branches[0], params.start, ctx.lanes.settings.limits)
    unfinished = pulls.subject_of(request.task) + _UNFINISHED
    findings = named_findings(run, params.fixes) if params.fixes else []
    fix = Fix(ctx, findings, worktree.path)  # With no findings, it adds nothing to the task or the proof.
    try:
        start = fixing_on_branch.commit_tests(run, fix, worktree, unfinished, params.start)
        prover = prover_in_worktree(ctx, worktree, start)
        fix.require_failing(prover)
    except TfxError:
        if not (request.continues or run.store.jobs(run.id)):
            worktree.remove()
            run.update(branches=[])
        raise
    first = fix.request(request.role, request.lane, request.task, inside(worktree, request.cwd))
    earlier_jobs = run.store.jobs(run.id)
    try:
        job = fix.work(first, prover)
        # That verdict came from the journal, and someone may have edited the worktree since.
        if job in earlier_jobs and (failure := prover(f"again-{run.record.resumes}")):
            raise NotDone("failed", f"on the branch as it is now, {failure.reason}", fix=failure.fix)
    except (Cancelled, TfxError):
        run.update(changed=commits.differing(run.root, params.start, worktree.commit(unfinished)))
        raise
    run.update(changed=commits.differing(run.root, params.start, commit_all(worktree, unfinished)))
    if not run.record.changed:
        stop_if_it_asked(job)
        how = f'read `tfx result {run.id}`, then steer with `tfx reply {run.id} "…"`, or run `tfx drop {run.id}`'
        raise NotDone("needs_input", "the worker changed nothing", fix=how)
    fix.close_findings()
    return _finish_commit(run, worktree, params.start)


def _create(run: Run, params: BranchParams) -> None:
    name = params.branch_name or free_branch_name(run.root, f"{run.id}/{pulls.slug_of(run.request.task)}")
    is_ours = (
        run.store.step(run.id, "branch") == name and commits.resolve(run.root, f"refs/heads/{name}") == params.start
    )
    if not is_ours:
        run.store.save_step(run.id, "branch", name)
        try:
            git(run.root, "update-ref", f"refs/heads/{name}", params.start, "")
        except GitFailed:
            run.store.save_step(run.id, "branch", "")
            raise Misuse(f"there is a branch {name} already", fix="choose another name with --branch-name") from None
    run.update(branches=[Branch(name, str(worktree_folder(run, "work")))])


def _take_over(run: Run, params: BranchParams) -> None:
    """The folder stays the same, since a CLI files its conversations by folder."""
    earlier = run.store.get(str(run.request.continues).partition(".")[0])
    earlier = branch_runs.latest_of(run.store, earlier)
    with lookup.record_lock(earlier):
        owner = Run(run.store, run.store.get(earlier.id))
        lookup.require_ended(owner.record)
        if not owner.record.branches:
            raise Misuse(f"run {owner.id} no longer has a branch", fix="`tfx status` lists the runs")
        _require_workable(run, owner.record.branches[0], params.start)
        run.update(branches=owner.record.branches)
        run.store.save_step(owner.id, branch_runs.CONTINUED_BY, run.id)
        owner.update(branches=[])


def _require_workable(run: Run, branch: Branch, start: str) -> None:
    worktree = worktree_of(run, branch)
    if worktree.is_in_use:
        raise Misuse(f"you have {branch.name} checked out", fix="switch to another branch, then try again")
    if not (tip := worktree.tip()):
        raise Misuse(f"the branch {branch.name} is gone", fix="start a new run with `tfx auto --branch`")
    # Resolving a conflict brings the user's uncommitted work onto the branch, from where it must not be pushed.
    if worktree.is_merging or git(run.root, "rev-list", "--fixed-strings", f"--grep={UNCOMMITTED}", tip, f"^{start}"):
        raise Misuse(f"{branch.name} is being merged into your tree", fix="finish that with `tfx merge`")


def _finish_commit(run: Run, worktree: Worktree, start: str) -> str:
    """Replace the unfinished commits at the branch's end with one of the user's."""
    tip = parent = str(worktree.tip())
    log = git(run.root, "log", "--first-parent", "--no-show-signature", "--format=%P%x00%s", tip, f"^{start}")
    for parents, subject in (line.split("\0") for line in as_text(log).split("\n") if line):
        if not subject.endswith(_UNFINISHED):
            break
        parent = parents.split()[0]
    if parent == tip:
        return tip
    message = pulls.commit_message(run.store, branch_runs.undelivered(run.store, run.record))
    tree = as_text(git(run.root, "rev-parse", f"{tip}^{{tree}}"))
    try:
        made = commits.commit_as_user(run.root, tree, parent, message)
    except GitFailed as failure:
        run.notice(f"the commit is triflux's and unsigned, since {one_line(failure.message, 200)}")
        made = commits.commit(run.root, tree, [parent], message)
    git(run.root, "update-ref", f"refs/heads/{worktree.branch}", made, tip)
    return made
