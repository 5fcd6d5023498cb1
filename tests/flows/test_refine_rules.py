import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.consensus.findings import Finding
from tfx_plugin.flows.refine import scope
from tfx_plugin.flows.refine.apply import objection
from tfx_plugin.flows.refine.plans import RefinePlan, rank, read_plans

PROGRAM = '#!/bin/python\n"""Top."""\ndef f():\n    """Old."""\n    return "text"  # why\n'


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("Old.", "New.", True),
        ('"""Top."""\n', "", True),
        ("# why", "", True),
        ('"text"', '"other"', False),
        ("/bin/python", "/bin/sh", False),
        ("Old.", ">>> f()", False),
        ('"""Old."""', 'f"""{print()}"""', False),
        ("def f", "def (", False),
    ],
)
def test_only_comments_and_docstrings_are_prose(old, new, is_same):
    assert scope.is_same_python(PROGRAM.encode(), PROGRAM.replace(old, new).encode()) == is_same


def test_a_docstring_that_its_module_reads_is_code():
    assert not scope.is_same_python(b'"-a"\nparse(__doc__)', b'"-b"\nparse(__doc__)')


def test_the_packages_that_a_script_names_in_comments_are_code():
    script = b'# /// script\n# dependencies = ["a"]\n# ///\n\n# why\n'
    assert scope.is_same_python(script, script.replace(b"why", b"how"))
    assert not scope.is_same_python(script, script.replace(b'"a"', b'"b"'))


def test_what_cannot_be_proved_to_be_prose_is_code(home):
    home.commit({"old.md": "x", "a.js": "// a\n", "requirements.txt": "a", "run.py": "", "gone.py": "# x\n"})
    for name in ("old.md", "gone.py"):
        (home.repo / name).unlink()
    (home.repo / "run.py").chmod(0o755)
    (home.repo / "link.md").symlink_to("a.js")
    home.git("add", "-A")
    home.commit({"README.MD": "y", "a.js": "// b\n", "requirements.txt": "b"})
    assert scope.code_changes(home.repo, "HEAD^", "HEAD") == [
        "a.js",
        "gone.py",
        "link.md",
        "requirements.txt",
        "run.py",
    ]


@pytest.mark.parametrize(
    ("file", "text", "is_test"),
    [
        ("a_test.go", "x", True),
        ("lib.rs", "#[test]", True),
        ("lib.rs", "x", False),
        ("tests/README.md", "#[test]", False),
    ],
)
def test_an_integrity_plan_needs_a_test(home, file, text, is_test):
    home.commit({"lib.rs": ""})
    home.commit({file: text})
    assert objection(home.repo, "integrity", "HEAD^", "HEAD") == (None if is_test else "it comes with no test")


def test_regions_hold_only_text_that_a_person_wrote(home):
    left_out = {".env": "A=1", "uv.lock": "x", "a.png": "\0", "web/node_modules/a.js": "x"}
    home.commit({"a.py": "x", "README.md": "x", **left_out})
    home.write(home.repo / "새 파일.py", "x")
    found = scope.find_regions(home.repo, [], with_documents=True)
    assert [region.files for region in found] == [["README.md"], ["a.py", "새 파일.py"]]


@pytest.mark.slow
@given(st.dictionaries(st.from_regex(r"([ab]/){0,2}[c-h]", fullmatch=True), st.integers(1, 2 * scope.MAX_REGION_BYTES)))
def test_each_file_is_in_one_region_of_a_readable_size(sizes):
    found = scope.split_into_regions(sizes)
    assert sorted(file for region in found for file in region.files) == sorted(sizes)
    assert all(len(r.files) == 1 or sum(map(sizes.get, r.files)) <= scope.MAX_REGION_BYTES for r in found)


def agreed(severity, votes=2):
    return Finding("t", severity=severity, id="f", votes=votes, standing="agreed", sources=[])


def test_plans_are_ranked_by_return_on_effort():
    best_first = [
        RefinePlan("d", "", "", "small", [agreed("medium", 3)]),
        RefinePlan("c", "", "", "small", [agreed("low"), agreed("low")]),
        RefinePlan("b", "", "", "medium", [agreed("high", 3)]),
        RefinePlan("a", "", "", "large", [agreed("critical")]),
    ]
    assert rank(reversed(best_first)) == best_first


@pytest.mark.parametrize("cited", [[1, 1], [0], [2]])
def test_a_plan_cannot_inflate_its_return(cited):
    with pytest.raises(ValueError, match="does not exist, or is cited twice"):
        read_plans([{"title": "t", "steps": "s", "effort": "small", "findings": cited}], "code", 1, [agreed("low")])
