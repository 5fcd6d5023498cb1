import pytest

from rig.history import add_finding, add_run
from tfx_plugin.config.settings import SandboxSettings
from tfx_plugin.hub import limits
from tfx_plugin.hub.dashboard import actions, changes, run_page
from tfx_plugin.runs.branch_runs import CONTINUED_BY
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps import findings


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    (tmp_path / "repo/.git/HEAD").touch()
    return tmp_path / "repo"


@pytest.mark.parametrize(
    "asked", [{"access": "full"}, {"access": "network"}, {"sandbox": SandboxSettings("full")}, {"added_dirs": ["/x"]}]
)
def test_no_work_starts_from_a_run_that_had_wider_access(store, repo, asked):
    wide = add_run(store, "wide", repo, status="cancelled", asked=asked)
    earlier, merge = add_run(store, "earlier", repo, flow="branch"), add_run(store, "merge", repo, merges="earlier")
    store.save_step("earlier", CONTINUED_BY, "wide")

    for record in (wide, earlier, merge):
        for verb in ("reply", "accept", "resume", "merge"):
            with pytest.raises(Misuse, match="which the hub never grants"):
                actions.act(record, verb, text="go on", branch="")
    (offer,) = run_page.run_detail(wide)["offers"]
    assert offer.verb == "resume" and "never grants" in offer.refusal


def test_a_check_may_have_the_access_that_the_users_settings_give_every_check(store, repo, tmp_path):
    record = add_run(store, "usual", repo, asked={"sandbox": SandboxSettings("network")})
    with pytest.raises(Misuse, match="a check with network access"):
        limits.require_usual_access(record, "reply")
    (tmp_path / "home/.config/triflux").mkdir(parents=True)
    (tmp_path / "home/.config/triflux/config.toml").write_text('check_access = "network"\n')
    limits.require_usual_access(record, "reply")
    with pytest.raises(Misuse, match="not in a project's git repository"):
        limits.require_usual_access(add_run(store, "athome", tmp_path / "home"), "reply")


def test_reopening_takes_back_a_dismissal_that_a_later_review_has_kept(store, repo):
    add_finding(store, repo, "abc", votes=2, standing="dismissed", notes=["you dismissed it earlier"])
    findings.record_ruling(repo, ["abc"], "dismissed")
    assert findings.lane_weights(store)["codex"] < 1

    (reopened,) = findings.record_ruling(repo, ["abc"], "open")

    assert (reopened.standing, reopened.notes, findings.lane_weights(store)) == ("agreed", [], {})


def test_a_patch_is_split_into_its_files():
    patch = rb"""# changed, not shown (ignored by git, or too large): .env
diff --git a/a b/c.md b/a b/c.md
--- a/a b/c.md
+++ b/a b/c.md
@@ -1 +1,2 @@
--- a rule
+diff --git a/x b/x
+# not landed, but kept on x
# not landed, but kept on tfx/r/one
diff --git "a/\355\225\234\t.py" "b/\355\225\234\t.py"
new file mode 100644
"""
    files = changes.split_patch(patch.splitlines(keepends=True))
    assert [(file.name, file.branch, file.added, file.removed) for file in files] == [
        (".env", "", 0, 0),
        ("a b/c.md", "", 2, 1),
        ("한\t.py", "tfx/r/one", 0, 0),
    ]
