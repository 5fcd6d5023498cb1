"""Where each transaction of a repository stands, as far as that shows without the network."""

from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.flows.tx import checkout, openspec
from tfx_plugin.flows.tx.record import Transaction, Verdict, stored
from tfx_plugin.git.command import git
from tfx_plugin.git.commits import resolve

_NEXT = {
    "opened": "plan",
    "planned": "apply",
    "rejected": "apply",
    "applied": "verify",
    "changed since verify": "verify",
    "verified": "close",
    "merged": "close",
}


@dataclass(frozen=True)
class Standing:
    name: str
    title: str
    branch: str
    base: str
    check: str
    stage: str
    verdict: Verdict | None
    objection: str
    pull_request: int | None
    next: str


def standings(cwd: Path) -> list[Standing]:
    root = checkout.repository(cwd)
    return [standing(root, tx) for tx in stored(root) if tx.merged or resolve(root, tx.ref)]


def standing(root: Path, tx: Transaction) -> Standing:
    stage = _stage(root, tx)
    command = f"tfx tx {_NEXT[stage]}"
    if checkout.branch(root) != tx.branch and not tx.merged:
        command = f"git switch {tx.branch} && {command}"
    return Standing(tx.slug, tx.title, tx.branch, tx.base, tx.check, stage, tx.verdict, tx.objection, tx.pull, command)


def _stage(root: Path, tx: Transaction) -> str:
    if tx.merged:
        return "merged"
    if tx.objection:
        return "rejected"
    if tx.verdict:
        return "verified" if tx.verdict.commit == resolve(root, tx.ref) else "changed since verify"
    tasks = git(root, "cat-file", "blob", f"{tx.ref}:{openspec.FOLDER}/changes/{tx.slug}/tasks.md", ok=(0, 128))
    return "planned" if b" [ ]" in tasks else "applied" if tasks else "opened"
