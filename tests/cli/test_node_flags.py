import pytest


@pytest.mark.parametrize(
    ("flags", "flow", "ignored"),
    [
        ("--rounds 2 --isolation worktree --remote box", "quick", ["--isolation", "--remote", "--rounds"]),
        ("--mode live --parallel 2 --retry ralph --max-iterations 5", "live", ["--parallel", "--retry"]),
        ("--risk-tier high --no-claude-native", "deep", []),
        ("--risk-tier high --mode quick --parallel swarm --isolation worktree", "team", []),
    ],
)
def test_the_node_trifluxs_flags_still_work(tfx, flags, flow, ignored):
    route = tfx("auto", "--dry-run", "--typed", "-", stdin=f"fix add {flags}")
    assert route["flow"] == flow
    assert [notice.split()[0] for notice in route["notices"] if "ignored" in notice] == ignored
