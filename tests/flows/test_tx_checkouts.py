"""What the next command does about a checkout that git left half done."""

import pytest

from tfx_plugin.flows.tx import checkouts, repo

OLD = {"cut": "old\n", "whole": "old\n", "gone": "old\n", "edited": "old\n", "mine": "old\n"}
NEW = {
    "cut": "x" * 5000,
    "whole": "new\n",
    "edited": "new\n",
    "mine": "new\n",
    "dir/added": "new\n",
    "ignored": "new\n",
}


@pytest.mark.parametrize("how_far", [[], ["read-tree", "new"]], ids=["files", "index too"])
def test_the_files_go_back_and_the_users_edits_stay(home, how_far):
    home.commit(OLD)
    home.git("switch", "--quiet", "--create", "new")
    home.git("rm", "--quiet", "gone")
    home.commit(NEW)
    home.git("switch", "--quiet", "main")
    home.write(home.repo / ".git/info/exclude", "ignored\n")
    users = {"mine": "", "ignored": "new\n"}
    for name, text in users.items():
        home.write(home.repo / name, text)

    with pytest.raises(OSError, match="full"), checkouts.recorded(home.repo, "new"):
        for name, text in {"cut": "x" * 4096, "whole": "new\n", "dir/added": "", "edited": "ne"}.items():
            home.write(home.repo / name, text)
        (home.repo / "gone").unlink()
        if how_far:
            home.git(*how_far)
        raise OSError("full")
    repo.tree_lock(home.repo).close()

    left = {
        path.name: path.read_text() for path in home.repo.glob("**/*") if path.is_file() and ".git" not in path.parts
    }
    assert left == OLD | users | {"edited": "ne"}
    assert set(home.git("diff", "--cached", "--name-only").split()) <= {"edited", *users}
