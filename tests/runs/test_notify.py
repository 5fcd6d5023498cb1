"""The user's `notify` command."""

import json
from pathlib import Path

import pytest

from rig.home import until
from tfx_plugin.config import settings
from tfx_plugin.runs import notify, supervisor
from tfx_plugin.runs.records import Request
from tfx_plugin.runs.run import Cancelled, NotDone, Run
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import Misuse

CONFIG = ".config/triflux/config.toml"
ASKS = NotDone("needs_input", "which one?", fix="reply")


@pytest.fixture
def end_run(home, monkeypatch):
    monkeypatch.setattr("tfx_plugin.runs.orphans.stop_descendants", lambda: None)

    def end(ending=None):
        def work(_):
            if ending:
                raise ending

        request = Request("quick", "work", str(home.repo), role="executor", access="write")
        with Store() as store, supervisor.new_run(request, home.repo) as record:
            supervisor._run_to_end(run := Run(store, record), work)
        return run.record

    return end


def test_it_runs_for_a_question_or_a_long_run_only(home, end_run, monkeypatch):
    told = []
    monkeypatch.setattr(notify, "start", lambda run: told.append(run.record.status))
    end_run(ASKS)
    for after in (3600, 0):
        home.write(CONFIG, f'notify = "true"\nnotify_after_seconds = {after}')
        for ending in (None, ASKS, Cancelled()):
            end_run(ending)
    assert told == ["needs_input", "done", "needs_input"]


def test_it_gets_the_receipt_and_neither_holds_up_nor_fails_the_run(tfx, home, models):
    waits = "cat > receipt; until test -e go; do sleep 0.1; done; echo no signal >&2; exit 3"
    tfx.configure(f'notify = "{waits}"')
    models.codex.answers("NEEDS INPUT: which add?")

    run = tfx("auto", "fix add", "--no-check")

    home.write("go", "")
    until(lambda: "notify failed: no signal" in Path(run["log_path"]).read_text())
    assert json.loads((Path.home() / "receipt").read_text()) == run == tfx("result")
    assert run["status"] == "needs_input"


def test_a_config_that_broke_meanwhile_does_not_fail_the_run(home, end_run):
    home.write(CONFIG, "notify = ")
    record = end_run()
    assert record.status == "done" and "could not run notify" in record.log_path.read_text()


def test_a_project_cannot_set_it(home):
    home.write(home.repo / ".triflux/config.toml", 'notify = "true"')
    with pytest.raises(Misuse, match="notify"):
        settings.load(home.repo)
