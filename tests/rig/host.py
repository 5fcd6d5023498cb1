"""The real Claude Code as the plugin's host, with a scripted model that does as a skill says."""

import contextlib
import json
import re

from rig.home import PROJECT, until
from rig.replies import Call
from rig.terminal import Terminal
from tfx_plugin.terminals.claude import PROMPT_SIGN
from tfx_plugin.terminals.keyboard import draft_on


def install_plugin(home, source=PROJECT):
    for args in (("marketplace", "add", source), ("install", "triflux@triflux")):
        done = home.run("claude", "plugin", *args)
        assert done.returncode == 0, done.stdout + done.stderr


def run_the_skills_command(*, adding=""):
    """A reply that runs the first command of the skill in the conversation, with flags after `--json`."""

    def reply(request):
        command = re.search(r"```bash\n(.*?)\n```\n", request.prompt, re.DOTALL)[1]
        return Call("Bash", {"command": command.replace("--json", f"--json {adding}".rstrip(), 1), "timeout": 600_000})

    return reply


def last_tool_result(request):
    blocks = [block for turn in request.body["messages"] for block in turn["content"] if isinstance(block, dict)]
    return next(block["content"] for block in reversed(blocks) if block["type"] == "tool_result")


def printed_json(text):
    return json.loads(next(line for line in text.splitlines() if line.lstrip().startswith("{")))


class Tui(Terminal):
    def type(self, line):
        """After Esc or a hook's refusal, Claude Code puts the last prompt back in its box, at a moment of its own."""

        def stands_alone():
            self.press("C-u")
            self.press("-l", line)
            with contextlib.suppress(AssertionError):
                return until(lambda: (self._draft() or "").startswith(line[:40]), seconds=5)

        until(stands_alone)
        self.press("Enter")

    def _draft(self):
        return draft_on(self.screen(colours=True), PROMPT_SIGN)


def open_tui(home, *flags, **size):
    terminal = Tui(home, "claude", "--permission-mode", "manual", *flags, **size)
    terminal.shows("❯")
    return terminal
