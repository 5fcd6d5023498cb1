"""A model with no memory, which answers by what it is asked, so that any job can be cut off and asked again."""

import json
from typing import Any

from rig.replies import Write
from rig.reviews import finding
from rig.tfx import BROKEN, FIXED, split_into

DEAD_CODE = "def unused():\n    return None\n\n\n"
TASKS = "openspec/changes/fix-add/tasks.md"
PART = "made\n"
_DEAD = finding("unused() is dead code", severity="medium", file="calc.py", line=1, quote="def unused():")
_SCORES = [{"option": "Redis", "criterion": "Cost", "score": 8}, {"option": "Files", "criterion": "Cost", "score": 3}]
_PLAN = {"title": "Drop it", "steps": "Delete it.", "findings": [1], "files": ["calc.py"], "effort": "small"}
# By the key that the schema asks for.
_ANSWERS: dict[str, Any] = json.loads(split_into("calc", "part")) | {
    "approve": True,
    "reasons": "It holds.",
    "findings": [_DEAD],
    "plans": [_PLAN],
    "argument": "It is fast.",
    "scores": _SCORES,
    "views": [{"expert": name, "view": "So.", "recommendations": ["Add an index."]} for name in ("DBA", "SRE")],
    "votes": [{"number": 1, "stance": "agree", "reason": "It helps."}],
    "steps": [{"title": "Fix add"}],
    "objections": [],
    "questions": ["Who blocks whom?"],
    "claims": [{"claim": "Readers do not block writers.", "sources": ["https://docs.example.invalid/wal"]}],
    "pairs": [{"id": 0, "relation": "same"}],
}


def reply(request: Any) -> object:
    if form := request.body.get("text", {}).get("format"):
        return json.dumps({key: _ANSWERS.get(key) for key in form["schema"]["properties"]})
    edits = _edits(request.prompt)
    made = 0
    for item in request.body["input"]:
        made = 0 if item.get("role") == "user" else made + (item.get("type") == "custom_tool_call_output")
    # It claims success whatever became of its edits.
    return edits[made] if made < len(edits) else "All done."


def _edits(prompt: str) -> list[object]:
    if not any(sign in prompt for sign in ("<check_that_must_pass>", "<task>\nmake ", "<task>\nfix it")):
        return []
    if "<task>\nmake part\n" in prompt:
        return [Write("part.txt", PART)]
    if "<task>\nfix it in two tries\n" in prompt and "add is wrong" not in prompt:
        return [Write("calc.py", BROKEN.replace("-", "*"))]
    ticks = [Write(TASKS, "- [x] 1.1 Fix add\n")] if "OpenSpec" in prompt else []
    return [Write("calc.py", FIXED), *ticks]
