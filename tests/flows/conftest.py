import pytest

from rig.tfx import split_into


@pytest.fixture
def team(tfx, models):
    """Runs a team whose member `a` acts out `members["a"]`."""

    def run(members, *flags, **needs):
        models.codex.answers(split_into(*members, **needs), when="role of planner")
        for name, replies in members.items():
            models.codex.answers(*replies, f"Made {name}.", when=f"<task>\nmake {name}\n")
        return tfx("auto", "build it", "--parallel", str(max(2, len(members))), *flags)

    return run
