"""Runs whose work is done by the test itself, in this process."""

import contextlib
import itertools
import os
from unittest import mock

from tfx_plugin.runs import supervisor
from tfx_plugin.runs.context import TreeWatch
from tfx_plugin.runs.records import Request
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store


class Killed(BaseException):
    pass


@contextlib.contextmanager
def running(root, *, dies=False):
    """What changes in the block is the run's work."""
    request = Request("quick", "work", str(root), role="executor", access="write")
    with Store() as store, supervisor.new_run(request, root) as record:
        run = Run(store, record)
        with (
            mock.patch("tfx_plugin.runs.context.snapshot_after") if dies else contextlib.nullcontext(),
            TreeWatch(run).watching(),
        ):
            yield run
        if not dies:
            run.finish("done")


@contextlib.contextmanager
def killed_after(moves, root):
    """The block dies instead of moving one more file into `root`, and what it had half written stays."""
    replace, count = os.replace, itertools.count()
    left = []

    def dying(source, target):
        if str(target).startswith(f"{root}/") and next(count) == moves:
            left.append(source)
            raise Killed
        replace(source, target)

    with contextlib.suppress(Killed), mock.patch("os.replace", dying):
        yield left
    for path in left:
        if not os.path.lexists(path):
            path.write_text("half")
