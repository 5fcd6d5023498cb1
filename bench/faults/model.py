"""A model with no memory, which answers by what it is asked, so that any job can be cut off and asked again."""

import json
from collections.abc import Mapping
from typing import Any

from rig.replies import Shell, Write
from rig.reviews import finding
from rig.tfx import BROKEN, FIXED, split_into

DEAD_CODE = "def unused():\n    return None\n\n\n"
PART = "made\n"
WRONG = BROKEN.replace("-", "+ 2 *")
TESTS = """import unittest

from calc import add
from prices import TEA


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5, "add is wrong")

    def test_tea(self):
        self.assertEqual(add(TEA, 0), 2)
"""
BENT_TESTS = TESTS.replace("5,", "-1,")
SKIPPED_TESTS = TESTS.replace("    def test_add", '    @unittest.skip("later")\n    def test_add')
TASKS, SPEC = "openspec/changes/fix-add/tasks.md", "openspec/changes/fix-add/specs/calc/spec.md"
PLAN = {
    TASKS: "- [ ] 1.1 Fix add\n",
    SPEC: "## ADDED Requirements\n\n### Requirement: Add\nThe calculator SHALL add.\n\n"
    "#### Scenario: Two numbers\n- **WHEN** given 2 and 3\n- **THEN** it gives 5\n",
}
APPLIED = {"calc.py": FIXED, TASKS: "- [x] 1.1 Fix add\n"}
OVERHAUL = {"calc.py": FIXED, "docs/new/page.md": PART, "settings.local": "the worker's\n", "docs/old.md": None}
ANSWER = "Use the sum."

# By words of the task: the files that the worker writes, or deletes if None. The first match counts.
_WORK: dict[str, Mapping[str, str | None]] = {
    "<task>\nmake part\n": {"part.txt": PART},
    "fix it and make a part": {"calc.py": FIXED, "part.txt": PART},
    "fix it with an overhaul": OVERHAUL,
    "fix it by bending the test": {"test_calc.py": BENT_TESTS},
    "fix it by skipping the test": {"test_calc.py": SKIPPED_TESTS},
    "fix it wrongly": {"calc.py": WRONG},
    "Plan the goal": PLAN,
    "Carry out the OpenSpec": APPLIED,
    **{sign: {"calc.py": FIXED} for sign in ("<check_that_must_pass>", "<task>\nmake ", "<task>\nfix it", "[tfx-live")},
}
_SECOND_TRY = "8 != 5"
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
    prompt = request.prompt
    if form := request.body.get("text", {}).get("format"):
        answers = _ANSWERS | {"approve": "<changes_to_the_tests>" not in prompt}
        return json.dumps({key: answers.get(key) for key in form["schema"]["properties"]})
    if "fix it or give up" in prompt:
        return "I could not do it."
    if "fix it, but ask first" in prompt and ANSWER not in prompt:
        return "NEEDS INPUT: the sum or the difference?"
    edits = [Shell(f"unlink {name}") if text is None else Write(name, text) for name, text in _work(prompt).items()]
    made = 0
    for item in request.body["input"]:
        made = 0 if item.get("role") == "user" else made + (item.get("type") == "custom_tool_call_output")
    # It claims success whatever became of its edits.
    return edits[made] if made < len(edits) else "All done, and the tests pass."


def _work(prompt: str) -> Mapping[str, str | None]:
    if "<task>\nfix it in two tries\n" in prompt and _SECOND_TRY not in prompt:
        return {"calc.py": WRONG}
    return next((files for words, files in _WORK.items() if words in prompt), {})
