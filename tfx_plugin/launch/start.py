"""Turning options into a request, refusing what cannot run before anything is paid for, and starting it."""

import functools
import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Any

from tfx_plugin import flows
from tfx_plugin.config import settings
from tfx_plugin.config.files import require_sendable
from tfx_plugin.config.settings import Approve, approved_sandbox, approved_setup, is_allowed, read_chain
from tfx_plugin.flows import Flow
from tfx_plugin.git.command import find_root, is_repository
from tfx_plugin.routing.intent import FLAGS_FOR_FLOW, REVIEWERS, FlowChoice, lane_wishes, run_command
from tfx_plugin.routing.roles import (
    AllAtLimit,
    Candidate,
    Choice,
    Role,
    choose,
    escalation_chain,
    lane_name,
    role_table,
)
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.context import Draft, RunContext, as_asked
from tfx_plugin.runs.job import will_have_price
from tfx_plugin.runs.process import given_check, refuse_deep_nesting
from tfx_plugin.runs.records import Check, Fleet, Proof, Request, WorktreeSettings, decode, encode
from tfx_plugin.runs.run import Run, refuse_writing_in_plan_mode
from tfx_plugin.runs.store import Store
from tfx_plugin.state import paths
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access, CheckAccess
from tfx_plugin.state.paths import PROTECTED
from tfx_plugin.steps import proof
from tfx_plugin.steps.retry import PERSISTENT

MAX_ADDED_DIRS = 100
_MODEL_NAME = r"\w[\w.:/@\[\]-]{0,254}"


@dataclass(frozen=True)
class Options:
    """A task, and the flags that mean the same to every flow that accepts them."""

    task: str
    _: KW_ONLY
    cli: str | None = None
    model: str | None = None
    effort: str | None = None
    role: str | None = None
    access: Access | None = None
    add_dir: Sequence[str] = ()
    check: str | None = None
    no_check: bool = False
    no_baseline: bool = False
    check_access: CheckAccess | None = None
    skill: str | None = None
    context: str = ""
    file: Sequence[str] = ()
    dollars: float | None = None
    retry: str | None = None
    max_iterations: int | None = None
    wait_for_quota: bool = False
    fleet: bool = False
    fleet_remote: str | None = None


@dataclass(frozen=True)
class RunPlan:
    draft: Draft
    first_job: Choice
    reasons: dict[str, str]
    """Why this role and this flow."""

    def start(self) -> str:
        """Returns the run's id at once."""
        return start_run(self.draft.request, self.draft.notices, self.draft.lanes)


def plan_run(
    choice: FlowChoice, options: Options, params: object, cwd: Path, *, approve: Approve = lambda _: False
) -> RunPlan:
    """`params` are of the chosen flow's type."""
    refuse_deep_nesting()
    flow = flows.load(choice.flow)
    given = (flag.name for flag in fields(options)[1:] if getattr(options, flag.name) != flag.default)
    refuse_unaccepted(choice, given)
    if choice.flow != "review" and (words := run_command(options.task)):
        fix = f"run `tfx {' '.join(words)}`, or say more about the task"
        raise Misuse(f"'{options.task.strip()}' is a command, not a task", fix=fix)
    role, role_reason = _role(flow, choice, options)
    access = _access(flow, choice, role, role_reason, options.access)
    draft = _draft(choice, options, role, access, cwd, approve)
    _settle_lane_wishes(draft, flow, choice, params)
    if choice.flow == "quick" and role.name in REVIEWERS and not draft.request.lane:
        from tfx_plugin.launch.reviews import recent_authors

        draft.change(authors=recent_authors(draft.root))
        draft.lanes.authors = draft.request.authors
    _settle_model(draft, options)
    if options.file:
        from tfx_plugin.launch.attachments import attach

        attach(draft, options.file, cwd)
    if flow.prepare:
        params = flow.prepare(draft, params)
    require_sendable(draft.request.task, draft.request.skill, draft.request.context)
    draft.change(params=encode(params))
    _settle_added_dirs(draft, options.add_dir, cwd)
    _settle_retry(draft, flow, options)
    _settle_check(draft, flow, choice, options, approve)
    if flow.worktrees or draft.has_workers or draft.runs_tests:
        _settle_worktrees(draft, approve)
    first = _first_job(draft)
    _refuse_unusable_flags(draft, first.candidate)
    return RunPlan(draft, first, {"role": role_reason, "flow": choice.reason})


def default_params(choice: FlowChoice) -> Any:
    """The chosen flow's params, before any of its own flags."""
    flow = flows.load(choice.flow)
    return flow.params(deep=True) if choice.deep and "deep" in flow.accepts else flow.params()


def refuse_unaccepted(choice: FlowChoice, flags: Iterable[str]) -> None:
    flow = flows.load(choice.flow)
    # These two have done their work where they chose a flow that reads.
    used = {"role", "access"} if choice.role and flow.access == "read" else set()
    for name in flags:
        if name not in flow.flags | used:
            flag = "--budget" if name == "dollars" else f"--{name.replace('_', '-')}"
            ways = [way for other, way in FLAGS_FOR_FLOW.items() if choice.role and name in flows.load(other).flags]
            fix = f"drop {flag}" + (f", or use it with {' or '.join(ways)}" if ways else "")
            raise Misuse(f"{flag} has no effect on a {choice.flow} run ({choice.reason})", fix=fix)


def _role(flow: Flow[Any], choice: FlowChoice, options: Options) -> tuple[Role, str]:
    if choice.role:
        return choice.role, choice.role_reason
    if named := _named_role(options):
        return role_table().role(named), "named by --role"
    return role_table().role(flow.role or role_table().default_role), "named by the command"


def _named_role(options: Options) -> str | None:
    """--role may also name a lane, as in the Node triflux."""
    name = (options.role or "").lower()
    return role_table().role(name).name if name and name not in role_table().lane_roles else None


def _access(flow: Flow[Any], choice: FlowChoice, role: Role, role_reason: str, wanted: Access | None) -> Access:
    writer = role_table().default_role
    if role.access == "read" and wanted not in (None, "read"):
        message = f"--access {wanted} does not go with the read-only role {role.name} ({role_reason})"
        raise Misuse(message, fix=f"drop --access, or pass --role {writer}")
    access = "read" if flow.access == "read" else wanted or role.access
    if flow.access == "write" and access == "read":
        fix = "drop --access read" if role.access != "read" else f"to have files changed, pass --role {writer}"
        raise Misuse(f"{choice.flow} is for work that changes files, and {role.name} may only read here", fix=fix)
    return access


def _draft(choice: FlowChoice, options: Options, role: Role, access: Access, cwd: Path, approve: Approve) -> Draft:
    root = find_root(cwd)
    current = settings.load(root)
    notices = [*current.warnings, *choice.notices]
    fleet = None
    if options.fleet or options.fleet_remote is not None:
        setup = approved_setup(root, current, approve) if access != "read" else None
        fleet = Fleet(_fleet_remote(options, root, current, notices), setup)
    lane = options.cli and lane_name(options.cli, current)
    request = Request(
        flow=choice.flow,
        task=options.task,
        cwd=str(cwd),
        role=role.name,
        access=access,
        lane=lane or role_table().lane_roles.get((options.role or "").lower()),
        check=None if options.check is None else given_check(options.check, cwd),
        skill=_skill_text(options.skill, root) if options.skill else "",
        context=options.context,
        retry=options.retry or Request.retry,
        max_iterations=options.max_iterations,
        budget=None if options.dollars == math.inf else options.dollars,
        wait_for_quota=options.wait_for_quota,
        fleet=fleet,
    )
    return Draft(request, root, available_lanes_for(request, current), _named_role(options), notices)


def _settle_lane_wishes(draft: Draft, flow: Flow[Any], choice: FlowChoice, params: object) -> None:
    """Obey words such as "have Claude fix it, not Codex". A lane in a flag overrides one that the words ask for."""
    wishes = lane_wishes(draft.request.task if choice.is_users_text else "")
    if wishes.excluded:
        if choice.flow == "live" and {"claude", "codex"} & {*wishes.excluded}:
            raise Misuse("live mode needs Claude Code and Codex, and the request rules one out", fix="drop --mode live")
        draft.change(excluded=list(wishes.excluded))
        draft.lanes.excluded = wishes.excluded
        draft.notices.append(f"as the request says, nothing goes to {' or '.join(wishes.excluded)}")
    if len(wishes.named) != 1 or draft.request.lane == wishes.named[0]:
        return
    asks_several = flow.access == "read" and getattr(params, "deep", False)
    names_others = any(getattr(params, flag, None) for flag in ("agents", "assign"))
    if draft.request.lane or names_others or asks_several or "cli" not in flow.flags:
        draft.notices.append(f"the request names {wishes.named[0]}, but the command and its flags choose the lanes")
    else:
        draft.change(lane=wishes.named[0])


def _settle_model(draft: Draft, options: Options) -> None:
    model, lane = options.model, draft.request.lane
    if (model or options.effort) and options.retry in ("auto-escalate", "ladder"):
        flag = "--model" if model else "--effort"
        raise Misuse(
            f"--retry {options.retry} chooses the models, so {flag} does not go with it", fix="drop one of them"
        )
    if model is not None:
        if not re.fullmatch(_MODEL_NAME, model):
            raise Misuse(f"--model {model[:80]!r} is not a model's name", fix="give the name that its CLI takes")
        lane = lane or _lane_of_model(model, draft.lanes.settings)
    draft.change(lane=lane, model=model, effort=options.effort)


def _lane_of_model(model: str, current: settings.Settings) -> str:
    configured = [name for name, lane in current.lanes.items() if lane.model == model]
    by_name = [cli for cli, pattern in role_table().model_names.items() if re.fullmatch(pattern, model)]
    if lanes := configured or by_name:
        return lanes[0]
    raise Misuse(f"cannot tell which lane has the model '{model}'", fix="name the lane with --cli")


def _refuse_unusable_flags(draft: Draft, first: Candidate) -> None:
    request, available = draft.request, draft.lanes
    if request.effort and available.settings.lanes[first.lane].cli == "gemini":
        raise Misuse(f"--effort has no effect on {first.lane}", fix="drop it, or pick another lane with --cli")
    for candidate in (first, *request.chain) if request.budget else ():
        if not will_have_price(available, candidate):
            message = f"--budget cannot be kept, as {candidate.model_name} on {candidate.lane} has no known price"
            raise Misuse(message, fix="drop --budget, or choose another model")


def _skill_text(name: str, root: Path) -> str:
    from tfx_plugin.config.skill_files import read_skill

    return read_skill(name, root)


def _fleet_remote(options: Options, root: Path, current: settings.Settings, notices: list[str]) -> str:
    from tfx_plugin.fleet.git_remote import resolve_remote

    _require_repository(root, "the fleet gets your code through git")
    if stays := [*current.worktree_copy, *["submodules"] * (root / ".gitmodules").exists()]:
        notices.append(f"the fleet does not get {', '.join(stays)}; the worktree setup can provide that")
    return resolve_remote(options.fleet_remote or current.fleet.remote)


def _require_repository(root: Path, why: str) -> None:
    from tfx_plugin.git.commits import require_merging

    if not is_repository(root):
        raise Misuse(f"{why}, and {root} is not a git repository", fix="run `git init` there")
    require_merging(root)


def _settle_added_dirs(draft: Draft, names: Sequence[str], cwd: Path) -> None:
    request = draft.request
    if not names:
        return
    if request.fleet:
        raise Misuse(
            "--add-dir names a folder of this machine, not of the fleet's", fix="drop it, and start at the top"
        )
    if request.access in ("read", "full"):
        may = "only reads" if request.access == "read" else "may write anywhere"
        raise Misuse(f"--add-dir has no effect on a run that {may}", fix="drop it")
    if len(names) > MAX_ADDED_DIRS:
        raise Misuse(f"--add-dir names over {MAX_ADDED_DIRS} folders", fix="name a folder that holds them")
    folders = list(dict.fromkeys(_added_dir(name, cwd, draft.root) for name in names))
    for folder in folders:
        if not folder.is_relative_to(draft.root):
            draft.notices.append(f"{folder} is outside the repository, so `tfx diff` and `tfx undo` do not cover it")
    draft.change(added_dirs=[str(folder) for folder in folders])


def _added_dir(name: str, cwd: Path, root: Path) -> Path:
    if not (name and os.path.isdir(given := cwd / os.path.expanduser(name))):
        raise Misuse(f"--add-dir: '{name}' is not a folder", fix="create it, or correct the path")
    folder = given.resolve()
    own = [Path(place).resolve() for place in (paths.config_dir(), paths.state_dir(), paths.data_dir())]
    own += [Path(place).resolve() for place in (paths.claude_dir(), paths.codex_dir(os.environ))]
    is_inside = folder.is_relative_to(root)
    parts = folder.relative_to(root).parts if is_inside else folder.parts
    if (
        any(part.lower() in PROTECTED for part in parts)
        or any(place.is_relative_to(folder) or (folder.is_relative_to(place) and not is_inside) for place in own)
        or (root.is_relative_to(folder) and not is_inside)
    ):
        message = f"--add-dir {name} would let a worker change the settings of git, a CLI or triflux"
        raise Misuse(message, fix="name a narrower folder, or pass --access full")
    return folder


def _settle_retry(draft: Draft, flow: Flow[Any], options: Options) -> None:
    request = draft.request
    if options.retry not in (None, "0") and request.access == "read":
        fix = f"drop --retry, or pass --role {role_table().default_role} to have files changed"
        raise Misuse(f"--retry {options.retry} has no effect on a run that only reads, which gets one attempt", fix=fix)
    if options.max_iterations is not None and request.retry not in PERSISTENT:
        fix = "add --retry ralph or --retry auto-escalate"
        raise Misuse(f"--max-iterations does not go with --retry {request.retry}", fix=fix)
    if request.retry == "auto-escalate":
        draft.change(chain=escalation_chain(read_chain(draft.root), draft.lanes.settings, request.lane))
    if request.retry == "ladder":
        if not flow.takes_ladder:
            message = f"--retry ladder is for one worker that does the whole task, not for a {request.flow} run"
            raise Misuse(message, fix="use --retry ralph, or a plain `tfx auto`")
        from tfx_plugin.launch.ladder import ladder_for

        draft.change(chain=ladder_for(draft))


def _settle_check(draft: Draft, flow: Flow[Any], choice: FlowChoice, options: Options, approve: Approve) -> None:
    request, current = draft.request, draft.lanes.settings
    if options.no_check and (request.check or request.access == "read"):
        why = "this run has one already" if request.check else "a run that only reads looks for none"
        raise Misuse(f"--no-check stops triflux from looking for a check, and {why}", fix="drop --no-check")
    check = request.check
    is_wanted = draft.runs_tests or request.access != "read"
    if is_wanted and not (check or options.no_check or flow.check == "none"):
        check = projects_check(Path(request.cwd), draft.root, current, approve, draft.notices)
        if check and check.origin == "found" and request.fleet:
            check = None  # What is installed here says nothing about the fleet's machines.
    if check is None and (flow.check == "required" or draft.runs_tests):
        fix = next((text for text in draft.notices if "`tfx approve`" in text), "pass --check 'YOUR TEST COMMAND'")
        raise Misuse(f"this {choice.flow} run needs a check, and none was found", fix=fix)
    if options.no_baseline and (check is None or request.access == "read"):
        raise Misuse("--no-baseline has no effect without a check of changed files", fix="drop it, or pass --check")
    if check or options.check_access or current.worktree_setup:
        granted = request.sandbox
        if not draft.is_untrusted:
            granted = approved_sandbox(draft.root, current, approve, draft.notices, at_least=request.access)
        draft.change(sandbox=replace(granted, access=options.check_access or granted.access))
    if options.check_access and not (check or current.worktree_setup):
        raise Misuse("--check-access has no effect without a check", fix="drop it, or pass --check")
    draft.change(check=check and replace(check, has_baseline=not options.no_baseline, junit=current.junit))


def projects_check(
    cwd: Path, root: Path, current: settings.Settings, approve: Approve, notices: list[str]
) -> Check | None:
    """The one in the project's config.toml, or else its usual test command."""
    from tfx_plugin.checks.discover import find_check

    if command := current.project_check:
        if is_allowed(root, command, approve):
            return Check(command, str(root), "project", junit=current.junit)
        notices.append(f"the project's check `{command}` did not run: approve it once with `tfx approve`")
    found = find_check(cwd, root)
    return found and Check(found[0], str(found[1]), "found", junit=current.junit)


def _settle_worktrees(draft: Draft, approve: Approve) -> None:
    request, current = draft.request, draft.lanes.settings
    _require_repository(draft.root, "this works in git worktrees")
    if request.check and request.access != "read":
        _refuse_unapproved_edits(draft.root)
    if request.fleet:  # Nothing runs in the worktrees on this machine.
        draft.change(worktrees=WorktreeSettings())
    elif draft.is_untrusted:  # A setup command would give its install scripts the network.
        draft.change(worktrees=WorktreeSettings(is_untrusted=True))
    else:
        runs_code = draft.runs_tests or request.access != "read"
        setup = approved_setup(draft.root, current, approve) if runs_code else None
        draft.change(worktrees=WorktreeSettings(list(current.worktree_copy), setup))


def _refuse_unapproved_edits(root: Path) -> None:
    """A worktree starts from the tree as it stands, so it would take those tests for the user's."""
    with Store() as store:
        if waiting := proof.runs_with_unapproved_edits(store, root):
            from tfx_plugin.steps.proof.review import how_to_keep_edits

            name, keep = waiting[-1].id, how_to_keep_edits(store, waiting[-1])
            fix = f"look at `tfx diff {name}`, then {keep} or run `tfx undo {name}`"
            raise Misuse(f"run {name} left edits to your tests that nobody has approved", fix=fix)


def _first_job(draft: Draft) -> Choice:
    """Refuses what no lane can take."""
    request, available = draft.request, draft.lanes
    lane = request.lane or draft.first_lane
    options = request.chain or as_asked(available.options(request.role, lane), request, available)
    if draft.council_lanes and request.access == "read":
        lane, options = (
            draft.council_lanes[0],
            [available.options(request.role, lane)[0] for lane in draft.council_lanes],
        )
    try:
        return choose(options, available, named=bool(lane))
    except AllAtLimit:
        if not request.wait_for_quota:
            raise
        return Choice(next(option for option in options if available.binary(option.lane)), ())


def available_lanes_for(request: Request, current: settings.Settings) -> AvailableLanes:
    available = AvailableLanes(current)
    if request.fleet:
        from tfx_plugin.fleet.lanes import load_fleet_lanes

        available = load_fleet_lanes(current, request.access)
        available.forget_limits()  # This machine's plans say nothing about the fleet's.
    available.excluded, available.authors = request.excluded, request.authors
    return available


def start_run(request: Request, notices: Sequence[str] = (), available: AvailableLanes | None = None) -> str:
    """Returns the run's id at once."""
    refuse_writing_in_plan_mode(request.access)
    root = find_root(Path(request.cwd))
    available = available or available_lanes_for(request, settings.load(root))
    with supervisor.new_run(request, root, notices) as record:
        supervisor.detach(record, functools.partial(run_flow, available=available))
    return record.id


def run_flow(run: Run, available: AvailableLanes) -> None:
    flow, ctx, succeeded = flows.load(run.request.flow), _context(run, available), False
    try:
        flow.run(ctx, decode(flow.params, run.request.params))
        proof.check_again_if_stale(ctx)
        succeeded = True
    finally:
        if run.request.access != "read" and run.record.proof is None:
            run.update(proof=Proof())
        for notice in proof.caveats(run.record, run.request, succeeded=succeeded):
            run.notice(notice)


def _context(run: Run, available: AvailableLanes) -> RunContext:
    if run.request.fleet is None:
        return RunContext(run, available)
    from tfx_plugin.fleet import dispatch

    return dispatch.context_for(run, available)
