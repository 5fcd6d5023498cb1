"""The real Claude Code as the plugin's host, with a scripted model that does as a skill says."""

import json
import re

from rig.home import PROJECT
from rig.replies import Call
from rig.terminal import Terminal


def install_plugin(home, source=PROJECT):
    for args in (("marketplace", "add", source), ("install", "triflux@triflux")):
        done = home.run("claude", "plugin", *args)
        assert done.returncode == 0, done.stdout + done.stderr


def run_the_skills_command(*, adding=""):
    """A reply that runs the first command of the skill in the conversation, with flags after `--json`."""

    def reply(request):
        command = re.search(r"```bash\n(.*?)\n```\n", request.prompt, re.DOTALL)[1]
        return Call("Bash", {"command": command.replace("--json", f"--json {adding}", 1), "timeout": 600_000})

    return reply


def last_tool_result(request):
    blocks = [block for turn in request.body["messages"] for block in turn["content"] if isinstance(block, dict)]
    return next(block["content"] for block in reversed(blocks) if block["type"] == "tool_result")


def printed_json(text):
    return json.loads(next(line for line in text.splitlines() if line.lstrip().startswith("{")))


def open_tui(home, *flags, **size):
    terminal = Terminal(home, "claude", "--permission-mode", "manual", *flags, **size)
    terminal.shows("❯")
    return terminal
