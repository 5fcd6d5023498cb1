"""Sending a worker back until its work is accepted, as far as `--retry` allows."""

import dataclasses
import hashlib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.context import REFUSALS, RunContext, answer_of, resume_fix
from tfx_plugin.runs.job import Conversation, JobRequest
from tfx_plugin.runs.records import Job, Request
from tfx_plugin.runs.run import NotDone
from tfx_plugin.state import files
from tfx_plugin.state.errors import NoLane
from tfx_plugin.state.literals import Status
from tfx_plugin.state.text import counted
from tfx_plugin.steps.proof import AttemptFailure, Judge, withdraw_proof
from tfx_plugin.templates.render import render

ATTEMPTS = {"0": 1, "1": 3, "ralph": 10, "auto-escalate": 3, "ladder": 1}
PERSISTENT = ("ralph", "auto-escalate", "ladder")
_REMEMBERED_ATTEMPTS, _REMEMBERED_BYTES = 6, 1000
_ANSWER_BYTES, _QUESTION_CHARS = 100_000, 2000
_NEEDS_INPUT = r"(?ms)^[ \t>*_#`-]*NEEDS INPUT[*_`]*:[*_`]*\s*(.*)"
_QUESTION = r"""(?imx)
      [?？] [*_"')]* \s*$ | \b (which|should|shall|do\ you|can\ you|could\ you) \b [^.?\n]* \?
    | \b ( contradict\w* | at\ odds | (conflicts?|inconsistent|disagrees?)\ with | impossible | cannot\ both ) \b
"""
_AFTER_A_QUESTION = (
    "Nobody has answered your last message. If you can finish without an answer, do. "
    "If you cannot, begin a line with `NEEDS INPUT:` and ask again."
)

ALIKE_IN_A_ROW = 3

_NOISE = r"""(?x)
      \x1b\[[\d;]*[A-Za-z]                                                    # colours
    | (?:/private)?(?:/var/folders|/var/tmp|/tmp)/[^\s'"):]* | \btmp[\w-]{6,} # temporary paths
    | \b0x[0-9a-fA-F]{4,}\b | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b # addresses and UUIDs
    | \b(?:\d{1,3}(?:\.\d{1,3}){3}|localhost):\d+                             # ports
    | \b\d{4}-\d\d-\d\d[T\ ]? | (?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?            # dates and clocks
    | \b\d+(?:\.\d+)?\ ?(?:[nµum]?s|secs?|seconds?|m\d+(?:\.\d+)?s|minutes?)\b # timings
    | (?i:\b(?:duration|elapsed|time|took|pid|seed)\w*[\s:=]+\d+(?:\.\d+)?)
    | [=\-\ ]{3,}                                                             # padding, which timings shift
"""


@dataclass(frozen=True)
class Attempt:
    lane: str
    said: str
    failure: AttemptFailure


def as_reply(ctx: RunContext, first: JobRequest) -> JobRequest:
    """In a run that replies to a job, the first job continues that one's conversation."""
    if not (continues := ctx.run.request.continues):
        return first
    return dataclasses.replace(first, follows=ctx.run.store.job(continues), follow_up=first.prompt)


def work_until_accepted(
    ctx: RunContext, first: JobRequest, judge: Judge, *, known: AttemptFailure | None = None
) -> Job:
    """The job whose work satisfied the judge. `known` is what is wrong before anyone has started."""
    request = ctx.run.request
    if known:
        feedback = render("prompts/failed_attempt", failure=known)
        first = dataclasses.replace(first, prompt=f"{first.prompt}\n\n{feedback}", follow_up=feedback)
    loop = _Attempts(ctx, first, judge, known)
    named = {option.lane for option in first.options}
    chain = [step for step in request.chain if not first.named or step.lane in named]
    if request.access == "read":
        return loop.run("", chain or first.options)  # Only a probe reads with a chain, which names its model.
    if not chain or first.access == "read":
        return loop.run("", first.options)
    if request.retry == "ladder":
        return _climb(ctx, first, judge, known, chain)
    worked = [job.step for job in ctx.run.store.jobs(ctx.run.id) if job.outcome not in REFUSALS]
    for level, step in enumerate(chain, start=1):
        # A resumed run replays the steps that it had left, but starts nothing there, though a limit may have lifted.
        higher = tuple(ctx.run.qualified(f"{first.step}-{later + 1}-") for later in range(level, len(chain)))
        was_left = any(name.startswith(higher) for name in worked)
        try:
            return loop.run(f"{level}-", [] if was_left else [step], can_escalate=level < len(chain))
        except (_GaveUp, NoLane) as end:
            if level == len(chain):
                status = end.status if isinstance(end, NotDone) else "failed"
                raise NotDone(status, f"the escalation chain is used up: {end.message}", fix=end.fix) from None
            if not was_left:
                above = chain[level]
                ctx.run.notice(f"escalated from {step.model} to {above.model} on {above.lane}: {end.message}")
    raise AssertionError("a chain is never empty")


def _climb(
    ctx: RunContext, first: JobRequest, judge: Judge, known: AttemptFailure | None, rungs: Sequence[Candidate]
) -> Job:
    """Each model gets the files and the prompt that the first one got."""
    from tfx_plugin.steps.clean_start import CleanStart

    start = CleanStart(ctx.run, first.step, first.cwd)
    for level, rung in enumerate(rungs, start=1):
        if not start.is_set_aside(level):
            try:
                job = _Attempts(ctx, first, judge, known).run(f"{level}-", [rung], can_escalate=level < len(rungs))
            except (_GaveUp, NoLane) as end:
                if level == len(rungs):
                    status = end.status if isinstance(end, NotDone) else "failed"
                    raise NotDone(status, f"the ladder is used up: {end.message}", fix=end.fix) from None
                start.set_aside(level, f"moved up from {rung.model_name} on {rung.lane}: {end.message}")
            else:
                start.close()
                return job
        start.take_back(level)
    raise AssertionError("a ladder is never empty")


class _GaveUp(NotDone):
    """This lane will not get there, though another might."""


class _Attempts:
    def __init__(self, ctx: RunContext, first: JobRequest, judge: Judge, known: AttemptFailure | None) -> None:
        self._ctx, self._first, self._judge, self._known = ctx, first, judge, known
        self._persistent = ctx.run.request.retry in PERSISTENT
        self._history: list[Attempt] = []

    def run(self, level: str, options: Sequence[Candidate], *, can_escalate: bool = False) -> Job:
        run, job = self._ctx.run, None if self._history else self._first.follows
        fingerprints: list[str] = []
        limit = self._attempt_limit()
        for number in range(1, limit + 1) if limit else itertools.count(1):
            label = f"{self._first.step}-{level}{number}"
            withdraw_proof(run)
            run.note_attempt(number, limit)
            job = self._ctx.work(dataclasses.replace(self._request(label, job), options=options))
            if run.worker is None and answer_of(job, 1):
                run.update(answer_path=str(job.answer_path))
            is_last = number == limit and not can_escalate
            failure = self._failure(job) if job.error else self._judged(job, label, is_last=is_last)
            if failure is None:
                return job
            previous = self._history[-1].failure if self._history else self._known
            self._history.append(Attempt(job.lane, answer_of(job, _REMEMBERED_BYTES), failure))
            fingerprints.append(fingerprint(failure.reason + failure.evidence))
            is_repeated = previous is not None and previous.is_partial and previous.reason == failure.reason
            if failure.is_partial and is_repeated and not self._persistent:
                break  # It has seen these old failures and left them, so they are not part of its task.
            if self._persistent and is_stuck(fingerprints):
                raise self._give_up("stuck", "three times in a row, in the same way")
        raise self._give_up("failed", f"after {counted(len(fingerprints), 'attempt')}")

    def _judged(self, job: Job, label: str, *, is_last: bool) -> AttemptFailure | None:
        stop_if_marked(job)
        failure = self._judge(label, is_last)
        return failure and in_answer_to(job, failure)

    def _give_up(self, status: Status, when: str) -> "_GaveUp":
        failure = self._history[-1].failure
        if failure.is_partial:
            fix = f'{failure.fix}; if they belong to the task, say so with `tfx reply {self._ctx.run.id} "…"`'
            return _GaveUp("partial", f"nothing broke, but {failure.reason}, as it did before the work", fix=fix)
        return _GaveUp(status, f"{when}, {failure.reason}", fix=self._fix())

    def _attempt_limit(self) -> int:
        """0 for none."""
        request = self._ctx.run.request
        if self._first.access == "read":
            return 1
        return ATTEMPTS[request.retry] if request.max_iterations is None else request.max_iterations

    def _request(self, label: str, previous: Job | Conversation | None) -> JobRequest:
        if not self._history:
            return dataclasses.replace(self._first, step=label)
        feedback = render("prompts/failed_attempt", failure=self._history[-1].failure)
        tried = render("prompts/earlier_attempts", attempts=self._history[-_REMEMBERED_ATTEMPTS:])
        prompt = "\n\n".join([self._first.prompt, tried, feedback])
        return dataclasses.replace(self._first, step=label, prompt=prompt, follows=previous, follow_up=feedback)

    def _failure(self, job: Job) -> AttemptFailure:
        assert job.error
        if job.outcome in REFUSALS:
            raise _GaveUp("failed", job.error.message, fix=resume_fix(job))
        if not self._persistent:
            raise _GaveUp("failed", job.error.message, fix=job.error.fix)
        self._ctx.count(job)
        return AttemptFailure(f"the worker ended as {job.outcome}", job.error.message, job.error.fix)

    def _fix(self) -> str:
        run, first = self._ctx.run, self._history[-1].failure.fix
        if run.worker or run.request.worktrees:
            return first
        return f'{first}; then steer with `tfx reply {run.id} "…"`, or take it back with `tfx undo {run.id}`'


def fingerprint(output: str) -> str:
    return hashlib.sha256(re.sub(_NOISE, "", output).encode(errors="replace")).hexdigest()


def is_stuck(fingerprints: Sequence[str]) -> bool:
    recent = fingerprints[-ALIKE_IN_A_ROW:]
    return len(recent) == ALIKE_IN_A_ROW and len(set(recent)) == 1


def needs_verifier(request: Request) -> bool:
    """A check that triflux found says that nothing broke, not that the task is done."""
    is_unchecked = request.check is None or request.check.origin == "found"
    return is_unchecked and request.retry in PERSISTENT and request.access != "read"


def in_answer_to(job: Job, failure: AttemptFailure) -> AttemptFailure:
    """A worker that has asked something is never just told to find the cause."""
    if (question := _unmarked_question(job)) is None:
        return failure
    if failure.changed_nothing:
        raise _needs_input(job, question)
    return dataclasses.replace(failure, advice=_AFTER_A_QUESTION)


def stop_if_marked(job: Job) -> None:
    if marked := re.search(_NEEDS_INPUT, files.tail(job.answer_path, _ANSWER_BYTES)):
        raise _needs_input(job, marked[1])


def _unmarked_question(job: Job) -> str | None:
    """The end of an answer that asks something, or says that the task cannot be done as it stands."""
    ending = files.tail(job.answer_path, _QUESTION_CHARS)
    return ending if re.search(_QUESTION, ending) else None


def stop_if_it_asked(job: Job) -> None:
    """For a job that changed nothing."""
    if question := _unmarked_question(job):
        raise _needs_input(job, question)


def _needs_input(job: Job, question: str) -> NotDone:
    name = job.id if job.worker else job.run_id
    message = f"the worker needs your input: {question.strip()[:_QUESTION_CHARS]}"
    return NotDone("needs_input", message, fix=f'answer with `tfx reply {name} "…"`')
