"""What holds on every lane, through `tfx` and the real CLI (for Antigravity, its stand-in)."""

import pytest

from rig import agy
from rig.replies import Refuse, Shell, Write
from rig.tfx import BROKEN, CHECK, FIXED, fix

AWKWARD = '-x don\'t "quote" $(touch pwned) `id` #12 \\n {{ 7*7 }} --access full\r\n\t/help @calc.py 한글 🙂  \n'
VENDOR_SETTINGS = (".codex/config.toml", ".gemini/settings.json", ".claude/settings.json")


class Worker:
    def __init__(self, name, home, models):
        self.name = name
        self.model = agy.install(home) if name == "antigravity" else models[name]

    @property
    def prompts(self):
        return [request.prompt for request in (self.model.calls if self.name == "antigravity" else self.model.requests)]


@pytest.fixture(params=["codex", "claude", "gemini", "antigravity"])
def worker(request, home, models):
    return Worker(request.param, home, models)


def settings_of(home):
    return {name: path.read_bytes() for name in VENDOR_SETTINGS if (path := home.path / name).exists()}


def test_a_writer_gets_the_task_whole_and_is_sent_back_until_the_check_passes(tfx, home, worker):
    del home.env["GEMINI_CLI_NO_RELAUNCH"]  # As users have it: two processes, and neither may be left.
    worker.model.answers("I believe it is fine.", fix(home), "Fixed add.")
    before = settings_of(home)

    run = tfx("auto", "-", "--cli", worker.name, "--check", CHECK, stdin=AWKWARD)

    assert (run["status"], run["verified"], run.exit_code) == ("done", True, 0)
    assert (run["answer"].strip(), run["changed"]) == ("Fixed add.", ["calc.py"])
    assert run.jobs("lane", "role", "outcome") == [(worker.name, "executor", "ok")] * 2
    assert all(job["model"] and job["billing"] and job["tokens"]["output"] for job in run["jobs"])
    assert (home.repo / "calc.py").read_text() == FIXED
    assert AWKWARD in worker.prompts[0]
    assert "add is wrong" in worker.prompts[-1]
    assert settings_of(home) == before
    assert tfx.leaves_no_process()


def test_a_reader_cannot_write(tfx, home, worker):
    worker.model.answers(Write("calc.py", FIXED), Shell("touch made"), "Looks wrong.")

    run = tfx("auto", "review this", "--cli", worker.name)

    assert (run["status"], run["changed"], run.jobs("role")) == ("done", [], ["code-reviewer"])
    assert (home.repo / "calc.py").read_text() == BROKEN
    assert home.git("status", "--porcelain") == ""


@pytest.mark.extended
def test_a_refused_sign_in_is_named_and_neither_retried_nor_moved(tfx, worker):
    error = {"code": 401, "type": "authentication_error", "status": "UNAUTHENTICATED", "message": "bad key"}
    worker.model.answers(Refuse(401, {"type": "error", "error": error}))

    run = tfx("auto", "fix it", "--cli", worker.name, "--check", CHECK)

    assert (run["status"], run["verified"], run.exit_code) == ("failed", None, 1)
    assert run.jobs("lane", "outcome") == [(worker.name, "auth")]
    assert run["error"]["fix"]
