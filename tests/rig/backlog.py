"""Ten tasks for a Python project: one breaks the build, one asks, one meets a usage limit, and one sees a kill."""

import os
import signal
import time

from rig.codex_account import usage_limit
from rig.home import until
from rig.replies import Hang, Shell
from rig.tfx import Tfx

BREAKS, ASKS, LIMITED, KILLED = 2, 4, 5, 7


def work_through(home, models, hub, source, test_folder, module, check):
    """Runs the queue, kills its supervisor midway, and runs it again. Returns the second receipt."""
    tfx = Tfx(home)
    home.uninstall("claude", "gemini")
    for number in range(1, 11):
        test = f"import {module}\\n\\n\\ndef test_it():\\n    assert {module}.feature_{number}() == {number}\\n"
        edit = Shell(
            f"printf '\\n\\ndef feature_{number}():\\n    return {number}\\n' >> {source}"
            f" && printf '{test}' > {test_folder}/test_feature_{number}.py"
        )
        replies = {
            BREAKS: [Shell(f"echo 'def broken(:' >> {source}"), "Done, and all the tests pass."],
            ASKS: ["NEEDS INPUT: should it round up or down?"],
            LIMITED: [lambda _: usage_limit(time.time() + 3), edit, "Added."],
            KILLED: [edit, Hang(), "Added."],
        }
        models.codex.answers(*replies.get(number, [edit, "Added."]), when=f"Add feature {number}.")
    listed = home.write("TODO.md", "# Tonight\n\n" + "".join(f"- [ ] Add feature {n}.\n" for n in range(1, 11)))
    command = ("queue", listed, "--check", check, "--pr", "--parallel", "2")

    first = tfx(*command, "--async")
    until(lambda: sum(f"Add feature {KILLED}." in each.prompt for each in models.codex.requests) > 1, seconds=600)
    os.kill(first["pid"], signal.SIGKILL)
    assert tfx("wait", first["id"])["status"] == "lost" and 0 < len(hub.pulls) < 8
    return tfx(*command, timeout=900), command
