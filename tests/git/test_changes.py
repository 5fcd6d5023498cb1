import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.flows.review import ReviewParams
from tfx_plugin.git import changes
from tfx_plugin.git.secrets import masked
from tfx_plugin.launch.start import Options, plan_run
from tfx_plugin.routing.intent import FlowChoice
from tfx_plugin.runs.records import decode
from tfx_plugin.state.errors import Misuse
from tfx_plugin.steps.diff_parts import split_diff

KEY = f"sk-{'SECRET01' * 5}"
PEM = "-----BEGIN PRIVATE KEY-----\n" + f"{'SECRET01' * 8}\n" * 30 + "SECRET==\n-----END PRIVATE KEY-----\n"
LONG = "".join(f"line_{number} = {number}\n" for number in range(100))


def gathered(home, **span):
    return split_diff(changes.patches(home.repo, changes.find_span(home.repo, [], **span)))


def shown(parts):
    return {patch.file: patch.text for patch in parts.shown}


def test_a_secret_in_a_tracked_file_is_masked_and_the_code_around_it_is_shown(home):
    home.commit({"old.py": f"PEM = '''{PEM}'''\nx = 1\n"})
    home.write(home.repo / "old.py", f"PEM = '''{PEM}'''\nx = 2\n")
    home.write(home.repo / "staged.py", f"KEY = '{KEY}'\nURL = 'postgres://app:SECRET-word@db/x'\n")
    home.git("add", "staged.py")

    parts = gathered(home)

    assert "SECRET" not in parts.texts[0] + changes.read_file(home.repo, "old.py")
    assert all(code in parts.texts[0] for code in ("+x = 2", "KEY = '[secret hidden]'", "@db/x"))
    assert parts.is_enough


@given(st.lists(st.sampled_from([KEY, PEM, PEM.replace("\n", "\r\n"), f"password: {'SECRET01' * 2}\n", "x", "\n"])))
def test_masking_keeps_every_line_in_its_place_and_can_be_repeated(pieces):
    once = masked(text := " ".join(pieces))
    assert ("SECRET" in once, once.count("\n"), masked(once)) == (False, text.count("\n"), once)


def test_many_files_share_a_git_and_each_gets_its_own_patch(home, monkeypatch):
    names = [*(f"file{n}.py" for n in range(120)), "with space.py", 'quo"ted.py', "a b/a.py", "link"]
    home.commit(dict.fromkeys(names, "old\n"))
    for name in names:
        home.write(home.repo / name, f"diff --git a/file0.py b/file0.py\nnew in {name}\n")
    (home.repo / "link").unlink()
    (home.repo / "link").symlink_to("file1.py")
    calls, git = [], changes.git
    monkeypatch.setattr(changes, "git", lambda *args, **options: calls.append(args) or git(*args, **options))

    patches = {patch.file: patch.text for patch in changes.patches(home.repo, changes.find_span(home.repo, []))}

    assert {name: text.strip() for name, text in patches.items()} == {
        name: home.git("diff", "--", name).strip() for name in names
    }
    assert len(calls) < 12


def test_a_file_that_has_just_been_ignored_is_not_shown_as_a_deletion(home):
    home.commit({"local.cfg": "PRIVATE\n"})
    home.git("rm", "--cached", "local.cfg")
    home.write(home.repo / ".gitignore", "local.cfg\n")

    assert list(shown(gathered(home))) == [".gitignore"]


@pytest.mark.parametrize(
    ("file", "is_staged", "is_enough"), [(".env", 0, True), (".env", 1, False), ("a.py", 0, False)]
)
def test_work_that_was_withheld_cannot_be_approved(home, file, is_staged, is_enough):
    home.write(home.repo / file, f"KEY = '{KEY}'\n")
    if is_staged:
        home.git("add", file)

    parts = gathered(home)

    assert (parts.shown, parts.is_enough) == ([], is_enough)


def test_a_rename_shows_only_its_edit_and_brings_no_secret_with_it(home):
    home.commit({"old.py": LONG, ".env": "A=PRIVATE\n" * 9})
    home.git("mv", "old.py", "새 이름.py")
    home.git("mv", ".env", "settings")
    home.write(home.repo / "새 이름.py", LONG + "added = 1\n")

    ((file, text),) = shown(gathered(home)).items()

    assert (file, "rename from old.py" in text, "+added" in text, "line_5 " in text) == (
        "새 이름.py",
        True,
        True,
        False,
    )


def test_no_attribute_setting_or_name_hides_code(home):
    home.commit({".gitattributes": "*.py -diff\n", "a.py": "x = 1\r\n"})
    for setting in ("diff.noprefix", "diff.external", "diff.suppressBlankEmpty", "diff.relative", "core.autocrlf"):
        home.git("config", setting, "true")
    for name, content in {"a.py": "x = 2\r\n", "bin/take-lock": "flock\n", "b.png": b"\0\1", "uv.lock": "a"}.items():
        home.write(home.repo / name, content)

    assert list(shown(gathered(home))) == ["a.py", "bin/take-lock"]


def test_a_dot_is_the_current_folder_even_before_the_first_commit(home):
    home.git("switch", "--quiet", "--orphan", "empty")
    home.write(home.repo / "sub" / "a.py", "x = 1\n")

    plans = [
        plan_run(FlowChoice("review"), Options(""), ReviewParams(paths=["."]), home.repo / cwd) for cwd in (".", "sub")
    ]
    spans = [decode(ReviewParams, plan.draft.request.params).span for plan in plans]

    assert [span.paths for span in spans] == [["."], ["sub"]]
    assert [patch.file for patch in changes.patches(home.repo, spans[0])] == ["sub/a.py"]


def test_a_merge_is_what_it_brought_in_and_a_shallow_clone_does_not_pass_for_one_commit(home):
    home.commit({"a.py": "a = 1\n"})
    home.git("switch", "--quiet", "--create", "side")
    home.commit({"b.py": "b = 1\n"})
    home.git("switch", "--quiet", "main")
    home.git("merge", "--quiet", "--no-ff", "--no-edit", "side")
    home.git("clone", "--quiet", "--depth=1", home.repo.as_uri(), "../shallow")

    assert list(shown(gathered(home, commit="HEAD"))) == ["b.py"]
    with pytest.raises(Misuse, match="shallow"):
        changes.find_span(home.repo.parent / "shallow", [], commit="HEAD")
