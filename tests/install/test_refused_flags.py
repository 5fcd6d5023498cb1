"""A flag that would have no effect is refused before anything is changed."""

import shlex

import pytest


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("setup --dry-run --yes", "--dry-run and --yes"),
        ("uninstall --dry-run --yes", "--dry-run and --yes"),
        ("setup --refresh --mods --yes", "--refresh only"),
        ("setup --refresh --status-line both --yes", "--refresh only"),
        ("loop off A --all", "--all cannot"),
        ("mcp add a --url '' -- cat", "cannot be empty"),
        ("mcp add a --url https://a.invalid --bearer ''", "cannot be empty"),
        ("mcp add a --url https://a.invalid --bearer ONE --header authorization=TWO", "more than once"),
        ("mcp add a --url https://a.invalid --header X=ONE --header x=TWO", "more than once"),
    ],
)
def test_a_flag_without_effect_is_refused(tfx, line, cause):
    done = tfx.text(*shlex.split(line))

    assert (done.returncode, cause in done.stderr, "fix:" in done.stderr) == (2, True, True)


def test_a_status_line_choice_is_refused_without_claude_code(tfx, home):
    home.uninstall("claude")

    done = tfx.text("setup", "--yes", "--status-line", "both")

    assert (done.returncode, "--status-line needs Claude Code" in done.stderr) == (2, True)


def test_an_effort_for_forks_is_skipped_with_a_warning(tfx):
    tfx.configure('[effort]\nFork = "inherit"\n')

    assert tfx("auto", "fix it", "--dry-run").noticed("effort.fork was skipped")
