"""A run that ends on a full disk cannot record what it changed, and can be undone all the same."""

import pytest

from rig.runs import running
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.context import TreeWatch
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.runs.undo import undo


@pytest.fixture
def notes(home):
    return home.write(home.repo / "notes", "mine")


@pytest.fixture
def failed(home, notes):
    with running(home.repo):
        home.write(home.repo / "earlier", "an earlier run's")
    with running(home.repo, dies=True) as run:
        notes.write_text("the worker's")
        run.finish("failed")
    assert run.record.after is None
    return run.record


def test_undo_takes_back_that_run_and_not_the_one_before(home, notes, failed):
    undo(None, home.repo)
    assert (notes.read_text(), (home.repo / "earlier").exists()) == ("mine", True)


def test_resuming_keeps_the_copy_of_the_users_files(home, notes, failed):
    with Store() as store, supervisor.resumed_run(failed) as record:
        with TreeWatch(run := Run(store, record)).watching():
            home.write(home.repo / "more", "the worker's")
        run.finish("done")

    assert run.record.changed == ["more", "notes"]
    undo(None, home.repo)
    assert notes.read_text() == "mine"


def test_a_later_runs_work_does_not_count_as_its_own(home, failed):
    with running(home.repo):
        home.write(home.repo / "later", "a later run's")
    assert undo(failed.id, home.repo).changed == ["notes"]
