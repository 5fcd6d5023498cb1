"""What a team's results index says about the run as a whole."""

import json

from rig.replies import Shell
from rig.tfx import CHECK


def test_the_index_has_the_question_and_then_the_proof(tfx, home, models):
    def index():
        done = tfx.text("multi", "--assign", "codex:fix add", "--teammate-mode", "headless", "--check", CHECK)
        with open(done.stdout.splitlines()[-1]) as file:
            return json.load(file)

    models.codex.answers("NEEDS INPUT: Cents or euros?")
    asked = index()
    assert asked["status"] == "needs_input" and "Cents or euros?" in asked["error"]["message"]

    models.codex.answers(Shell("sed -i 's/a - b/a + b/' calc.py"), "Fixed.")
    done = index()
    assert (done["status"], done["verified"], done["proof"]["level"], done["error"]) == ("done", True, "fixed", None)
