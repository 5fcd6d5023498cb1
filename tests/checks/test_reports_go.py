import pytest

from rig import runners
from rig.reports import reported

# One after another, or each would build the standard library.
pytestmark = pytest.mark.xdist_group("go")

MODULE = {"go.mod": "module m\ngo 1.19\n"}
SUITE = """package a
import ("fmt"; "testing")
func TestOk(t *testing.T) { t.Parallel(); fmt.Print("no line break") }
func TestSkipped(t *testing.T) { t.Skip() }
func TestParts(t *testing.T) {
    t.Run("good one", func(t *testing.T) {})
    t.Run("bad", func(t *testing.T) { t.Error("got 41") })
}
"""
ONE = 'package a\nimport ("os"; "testing")\nvar _ = os.Exit\n'


@pytest.fixture(autouse=True)
def _runners(home):
    runners.install(home, "go")


@pytest.mark.parametrize("command", ["make", "go test -vet=off -json ./... | tee out"])
def test_go(home, command):
    files = {
        "a/a_test.go": SUITE,
        "b/b_test.go": "package b\nvar _ = missing",
        "c/c_test.go": ONE + 'func TestPanic(t *testing.T) { panic("oh") }',
        "d/d.go": "package d",
        "Makefile": "GOFLAGS ?= -vet=off\ntest:\n\tgo test $(GOFLAGS) ./...\n",
    }

    run = reported(home, command, MODULE | files)

    assert run.tests == {
        "m/a::TestOk": "passed",
        "m/a::TestSkipped": "skipped",
        "m/a::TestParts": "failed",
        "m/a::TestParts/good_one": "passed",
        "m/a::TestParts/bad": "failed",
        "m/b": "failed",
        "m/c::TestPanic": "failed",
    }
    assert run.report.empty == ["m/d"]
    assert "got 41" in run.report.details["m/a::TestParts/bad"]
    assert "undefined: missing" in run.report.details["m/b"]
    assert command != "make" or "go test -vet=off" in run.log


def test_an_early_exit_is_no_pass(home):
    run = reported(
        home, "go test", MODULE | {"a_test.go": ONE + "func init() { os.Exit(0) }\nfunc TestA(t *testing.T) {}"}
    )

    assert (run.code, run.tests) == (0, {})


def test_stored_flags_are_kept_and_a_filtered_log_is_not_read(home):
    home.run("go", "env", "-w", "GOFLAGS=-run=TestOk")

    assert reported(home, "go test .", MODULE | {"a_test.go": SUITE}).tests == {"m::TestOk": "passed"}
    assert reported(home, "go test -v . | tail -3").report is None
