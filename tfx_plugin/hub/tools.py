"""The hub's MCP tools, for runs and for the message bus. A tool's docstring is what the client's model reads."""

import time
from asyncio import sleep, to_thread
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from tfx_plugin.flows.review import ReviewParams
from tfx_plugin.hub import bus, limits
from tfx_plugin.hub.bus import Message
from tfx_plugin.launch.resume import reply
from tfx_plugin.launch.start import Options, default_params, plan_run
from tfx_plugin.routing.intent import FlowChoice, Hints, choose_flow
from tfx_plugin.runs import lookup, totals
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.lookup import Receipt, latest_receipts, wait_for_receipt
from tfx_plugin.runs.records import Proof, RunRecord
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import Misuse

_WAIT_SECONDS = 30
_LISTED_RUNS = 10
_USAGE_DAYS = 7

_LISTED_ITEMS = 20
_TEXT_CHARACTERS = 400
_NAME_A_REPOSITORY = "pass repo, the absolute path of a project's git repository"

T = TypeVar("T")

# Codex and the TypeScript SDK give up on a call after 60 s.
_MAX_WAIT_SECONDS = 45


@dataclass(frozen=True)
class RunTools:
    cwd: Path | None

    async def delegate(
        self,
        task: str,
        repo: str = "",
        cli: str = "auto",
        role: str = "",
        mode: Literal["quick", "deep", "consensus"] | None = None,
        wait: float = _WAIT_SECONDS,
    ) -> object:
        """Hand a task to a sandboxed worker, then run the project's check. repo is the repository's absolute
        path. cli: codex, claude or gemini. role, such as executor or architect, follows from the task by default."""
        options = Options(task, cli=_lane(cli), role=role or None)
        choice = choose_flow(task, Hints(role=options.role, mode=mode, needs_one_worker=bool(options.cli)))
        params = default_params(choice)
        return await self.result(await to_thread(_launch, choice, options, params, self._folder(repo)), wait)

    async def review(
        self,
        repo: str = "",
        focus: str = "",
        base: str = "",
        pr: int = 0,
        cli: str = "auto",
        deep: bool = False,
        wait: float = _WAIT_SECONDS,
    ) -> object:
        """Have uncommitted work, all since git ref base, or pull request pr reviewed by another vendor; deep: by 3."""
        choice, options = FlowChoice("review"), Options("", cli=_lane(cli))
        params = ReviewParams(deep=deep, base=base or None, pr=str(pr) if pr else None, focus=focus)
        return await self.result(await to_thread(_launch, choice, options, params, self._folder(repo)), wait)

    async def reply(self, id: str, text: str, wait: float = _WAIT_SECONDS) -> object:
        """Continue the conversation with an ended run's worker, as a new run. On needs_input, ask the user first."""
        record = await _find_run(id)
        await to_thread(limits.require_usual_access, record, "reply")
        return await self.result(await to_thread(reply, id, text, None, Path(record.root)), wait)

    async def cancel(self, id: str) -> object:
        """Stop a run. The changes that it has made are kept."""
        return _status_fields(await to_thread(cancel_run, await _find_run(id)))

    async def status(self, id: str = "", repo: str = "") -> object:
        """The status of one run or, without id, of the latest runs."""
        if id:
            return _status_fields(await to_thread(wait_for_receipt, await _find_run(id), 0))
        runs = await to_thread(latest_receipts, self._folder(repo) if repo else None, _LISTED_RUNS)
        return {"runs": [_summary(run) | {"root": run.root} for run in runs]}

    async def result(self, id: str, wait: float = _WAIT_SECONDS) -> object:
        """A run's answer and proof. Waits for the run to end, for at most 45 seconds per call."""
        record = await _find_run(id)
        await _wait_until(lambda: not watchlist.is_alive(record.id), wait)
        return _result_fields(await to_thread(wait_for_receipt, record, 0))

    async def usage(self) -> object:
        """How much of each lane's plan is used, and its tokens this week."""
        return await to_thread(totals.usage_report, _USAGE_DAYS)

    def _folder(self, repo: str) -> Path:
        folder = Path(repo) if repo else self.cwd
        if folder is None or not folder.is_absolute():
            raise Misuse("the hub does not know which repository is meant", fix=_NAME_A_REPOSITORY)
        return limits.project_folder(folder, fix=_NAME_A_REPOSITORY)


async def _find_run(run_id: str) -> RunRecord:
    """The id is required. Other clients start runs too, so the latest run is not a safe default."""
    if not run_id:
        raise Misuse("id is empty", fix="call status to list the runs")
    return await to_thread(lookup.find_run, run_id, Path.home())


def _lane(cli: str) -> str | None:
    return None if cli.lower() == "auto" else cli


def _launch(choice: FlowChoice, options: Options, params: object, cwd: Path) -> str:
    return plan_run(choice, options, params, cwd).start()


async def register(name: str) -> object:
    """Join the message bus under a name, and list the agents on it."""
    return {"agents": await to_thread(bus.register, name)}


async def publish(sender: str, text: str, to: str = "", reply_to: int | None = None) -> object:
    """Send a note to one agent, or without to, to all. To answer a question, give its sender and its id as reply_to."""
    return {"delivered": len(await to_thread(bus.send, Message("note", sender, text, reply_to), to or None))}


async def ask(sender: str, to: str, text: str, wait: float = 30) -> object:
    """Ask an agent, and wait for the answer. If it comes later, read it with poll."""
    (question,) = await to_thread(bus.send, Message("question", sender, text), to)
    return {"id": question, "answers": await _wait_until(lambda: bus.answers(sender, question), wait)}


async def poll(name: str, ack: int = 0, wait: float = 0) -> object:
    """Read your oldest messages. They come again until you pass the last one's id as ack."""
    await to_thread(bus.acknowledge, name, ack)
    return {"messages": await _wait_until(lambda: bus.unread(name), wait)}


async def handoff(sender: str, to: str, text: str, run: str = "") -> object:
    """Pass work on to an agent: what is done, what is left, and the id of a run to take up."""
    run_id = (await _find_run(run)).id if run else None
    (message_id,) = await to_thread(bus.send, Message("handoff", sender, text, run=run_id), to)
    return {"id": message_id}


def _summary(run: Receipt) -> dict[str, Any]:
    return {"id": run.id, "status": run.status, "verified": run.verified, "title": run.title, "seconds": run.seconds}


def _status_fields(run: Receipt) -> dict[str, Any]:
    """A receipt without its answer, cut down to fit a model's context. Empty fields are left out."""
    jobs = [{"id": job.id, "lane": job.lane, "model": job.model, "outcome": job.outcome} for job in run.jobs]
    fields = {
        "root": run.root,
        "activity": run.activity and run.activity[:_TEXT_CHARACTERS],
        "check": run.check,
        "proof": run.proof and _proof_fields(run.proof),
        "branch": run.branch,
        "error": run.error,
        "verdict": run.report.get("verdict"),
        **_capped("changed", run.changed),
        **_capped("notices", [notice[:_TEXT_CHARACTERS] for notice in run.notices]),
        **_capped("jobs", jobs),
    }
    return _summary(run) | {name: value for name, value in fields.items() if value}


def _proof_fields(proof: Proof) -> dict[str, Any]:
    fields: dict[str, Any] = {"level": proof.level}
    for name, tests in vars(proof).items():
        if isinstance(tests, list):
            fields |= _capped(name, [test[:_TEXT_CHARACTERS] for test in tests])
    return {name: value for name, value in fields.items() if value}


def _result_fields(run: Receipt) -> dict[str, Any]:
    """The status with the answer. A review's answer is its report, including the findings."""
    return _status_fields(run) | ({"answer": run.answer} if run.answer else {})


def _capped(name: str, items: list[Any]) -> dict[str, Any]:
    return {name: items[:_LISTED_ITEMS], f"more_{name}": len(items[_LISTED_ITEMS:])}


async def _wait_until(condition: Callable[[], T], seconds: float) -> T:
    """`state.programs.wait_until` for a tool call: it holds no thread, and returns before the client gives up."""
    deadline = time.monotonic() + min(seconds, _MAX_WAIT_SECONDS)
    while not (found := await to_thread(condition)) and time.monotonic() < deadline:
        await sleep(0.1)
    return found
