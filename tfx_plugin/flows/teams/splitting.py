"""Having a planner split a task into subtasks that can be worked on side by side."""

import graphlib
import re
from typing import Any

from tfx_plugin.flows.work.orders import order
from tfx_plugin.routing.roles import role_table
from tfx_plugin.runs.answers import ask
from tfx_plugin.runs.crew import Crew
from tfx_plugin.runs.records import Subtask

_TEXT = {"type": "string", "pattern": r"\S"}
_SCHEMA = {
    "type": "object",
    "required": ["subtasks"],
    "properties": {
        "subtasks": {
            "type": "array",
            "minItems": 1,
            "items": {
                "type": "object",
                "required": ["id", "prompt"],
                "properties": {
                    "id": _TEXT | {"description": "a short name of letters, digits and dashes"},
                    "title": {"type": "string"},
                    "prompt": _TEXT | {"description": "all that its worker needs, with the files that are its own"},
                    "role": {"type": "string", "description": "leave it out for ordinary coding"},
                    "depends_on": {"type": "array", "items": {"type": "string"}},
                },
            },
        }
    },
}
_NAME_CHARS = 24


def split(crew: Crew, size: int, **material: str) -> list[Subtask]:
    request = crew.run.request
    task = (
        f"Split the original task into at most {size} subtasks. Workers will do them at the same time, each in a copy "
        "of the tree, so no two should edit the same file. One that needs another's work names it in depends_on. "
        f"The roles are: {', '.join(role_table().roles)}."
    )
    lane = request.lead or request.lane
    asking = order(crew, "split", "planner", lane=lane, task=task, cwd=None, original_task=request.task, **material)
    return ask(crew, asking, _SCHEMA, lambda plan: subtasks_of(plan, size))[0]


def subtasks_of(plan: dict[str, Any], size: int) -> list[Subtask]:
    """In an order that puts each after those it depends on. Raises ValueError for a plan that cannot run."""
    entries = {entry["id"]: entry for entry in plan["subtasks"]}
    if len(entries) < len(plan["subtasks"]):
        raise ValueError("two subtasks have the same id")
    if len(entries) > size:
        raise ValueError(f"it has {len(entries)} subtasks, and the most is {size}")
    needs = {key: list(dict.fromkeys(entry.get("depends_on", ()))) for key, entry in entries.items()}
    if missing := {other for others in needs.values() for other in others} - entries.keys():
        raise ValueError(f"depends_on names '{min(missing)}', which is not a subtask")
    if unknown := {entry.get("role") for entry in entries.values()} - {None, "", *role_table().roles}:
        raise ValueError(f"there is no role '{min(unknown)}'")
    try:
        ordered = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as cycle:
        raise ValueError(f"its dependencies form a cycle: {' → '.join(cycle.args[1])}") from None
    names = {key: _name(number, key) for number, key in enumerate(ordered, start=1)}
    return [
        Subtask(
            id=names[key],
            title=entries[key].get("title") or key,
            prompt=entries[key]["prompt"],
            role=entries[key].get("role") or None,
            depends_on=[names[other] for other in needs[key]],
        )
        for key in ordered
    ]


def _name(number: int, wanted: str) -> str:
    """Unique, and fit for a branch and a folder, whatever the model wrote."""
    return "-".join([str(number), *re.findall(r"[a-z0-9]+", wanted.lower()[:_NAME_CHARS])])
