"""A Claude Code session as the loop's hooks see it, in this process."""

import json

from rig.session import event
from tfx_plugin import loop as loops
from tfx_plugin.hooks import dispatch
from tfx_plugin.hooks.loop.store import summary_of


class Session:
    def __init__(self, home, name="A"):
        self.home, self.name = home, name

    def hook(self, name, **fields):
        answer = dispatch.answer(event(name, self.name, **{"cwd": str(self.home.repo), **fields}).encode())
        assert not (self.home.state / "hook-errors.log").exists()
        return json.loads(answer or "{}")

    def type(self, words):
        return self.hook("UserPromptExpansion", command_name="triflux:tfx-loop", command_args=words)

    def launch(self, settings=""):
        self.home.write(self.home.repo / "ANCHOR.md", f"---\n{settings}\n---\nAdd up.\n")
        answer = self.type("launch")
        return self.type("approve") if "approve" in answer.get("reason", "") else answer

    def stop(self, **fields):
        """What it is sent to do; empty if it may stop."""
        return self.hook("Stop", **fields).get("reason", "")

    def advise(self, verdict):
        self.hook("PreToolUse", tool_name="Agent", tool_input={"subagent_type": "triflux:advisor"})
        self.hook("SubagentStop", agent_type="triflux:advisor", last_assistant_message=f"**Verdict: {verdict}**")

    def check(self, review=lambda _: "nobody approved"):
        return loops.check(summary_of(self.name), review)

    @property
    def status(self):
        return summary_of(self.name).status
