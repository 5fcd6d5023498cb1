"""The tools that start and follow runs. Their docstrings are what a client's model reads."""

import os
from asyncio import to_thread
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tfx_plugin.flows.review import ReviewParams
from tfx_plugin.git.command import find_root, is_repository
from tfx_plugin.hub import digest, waiting
from tfx_plugin.launch.plan import Options, default_params, plan_run
from tfx_plugin.launch.resume import reply
from tfx_plugin.routing.intent import FlowChoice, Hints, choose_flow
from tfx_plugin.runs import lookup, totals
from tfx_plugin.runs.cancel import cancel_run
from tfx_plugin.runs.receipt import latest_receipts, wait_for_receipt
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.state import watchlist
from tfx_plugin.state.errors import Misuse

_WAIT_SECONDS = 30
_LISTED_RUNS = 10
_USAGE_DAYS = 7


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
        """Hand a task to a sandboxed worker, then run the project's approved check. repo is the repository's absolute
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
        cli: str = "auto",
        deep: bool = False,
        wait: float = _WAIT_SECONDS,
    ) -> object:
        """Have uncommitted work, or all since the git ref base, reviewed by another vendor; with deep, by three."""
        choice, options = FlowChoice("review"), Options("", cli=_lane(cli))
        params = ReviewParams(deep=deep, base=base or None, focus=focus)
        return await self.result(await to_thread(_launch, choice, options, params, self._folder(repo)), wait)

    async def reply(self, id: str, text: str, wait: float = _WAIT_SECONDS) -> object:
        """Continue the conversation with an ended run's worker, as a new run."""
        record = await find(id)
        if record.access not in ("read", "write"):
            message = f"run {record.id} had {record.access} access, which no client is given"
            raise Misuse(message, fix=f"ask the user to run `tfx reply {record.id}`")
        return await self.result(await to_thread(reply, id, text, None, self._folder(record.root)), wait)

    async def cancel(self, id: str) -> object:
        """Stop a run. What it has changed stays."""
        return digest.standing(await to_thread(cancel_run, await find(id)))

    async def status(self, id: str = "", repo: str = "") -> object:
        """How one run stands; without id, the latest runs."""
        if id:
            return digest.standing(await to_thread(wait_for_receipt, await find(id), 0))
        runs = await to_thread(latest_receipts, self._folder(repo) if repo else None, _LISTED_RUNS)
        return {"runs": [digest.headline(run) | {"root": run.root} for run in runs]}

    async def result(self, id: str, wait: float = _WAIT_SECONDS) -> object:
        """A run's answer and proof. Waits for its end, at most 45 seconds a call."""
        record = await find(id)
        await waiting.until(lambda: not watchlist.is_alive(record.id), wait)
        return digest.whole(await to_thread(wait_for_receipt, record, 0))

    async def usage(self) -> object:
        """How full each lane's plan is, and its tokens this week."""
        return await to_thread(totals.usage_report, _USAGE_DAYS)

    def _folder(self, repo: str) -> Path:
        """A worker may write all over its folder, so a client cannot name just any."""
        folder = Path(repo) if repo else self.cwd
        fix = "pass repo, the absolute path of a project's git repository"
        if folder is None or not folder.is_absolute():
            raise Misuse("the hub does not know which repository is meant", fix=fix)
        if not os.path.isdir(folder):
            raise Misuse(f"there is no folder {folder}", fix=fix)
        root = find_root(folder)
        if not is_repository(root) or Path.home().resolve().is_relative_to(root):
            raise Misuse(f"{folder} is not in a project's git repository", fix=fix)
        # A sandbox shields .git, with its hooks, only from a worker that starts above it.
        if any(name.startswith(".") for name in folder.resolve().relative_to(root).parts):
            raise Misuse(f"{folder} is in a hidden folder of {root}", fix=fix)
        return folder.resolve()


async def find(run_id: str) -> RunRecord:
    """Never the latest by default: other clients start runs too."""
    if not run_id:
        raise Misuse("id is empty", fix="call status to list the runs")
    return await to_thread(lookup.find_run, run_id, Path.home())


def _lane(cli: str) -> str | None:
    return None if cli.lower() == "auto" else cli


def _launch(choice: FlowChoice, options: Options, params: object, cwd: Path) -> str:
    return plan_run(choice, options, params, cwd).start()
