import pytest

from rig import runners
from rig.reports import reported

PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
LIBRARY = """
/// ```
/// assert_eq!(m::one(), 1);
/// ```
pub fn one() -> i32 { 1 }
#[cfg(test)]
mod tests {
    #[test] fn good() { println!("words") }
    #[test] fn bad() { assert_eq!(41, 42) }
    #[test] #[ignore = "slow"] fn later() {}
    #[test] #[should_panic] fn panics() { panic!() }
}
"""
UNIT_RESULTS = {
    "src/lib.rs::tests::good": "passed",
    "src/lib.rs::tests::bad": "failed",
    "src/lib.rs::tests::later": "skipped",
    "src/lib.rs::tests::panics": "passed",
}


@pytest.fixture(autouse=True)
def _runners(home):
    runners.install(home, "cargo")
    home.write(home.repo / "Cargo.toml", PACKAGE.format("m"))


def test_cargo(home):
    run = reported(home, "cargo test -q --no-fail-fast", {"src/lib.rs": LIBRARY, "tests/it.rs": "#[test] fn good() {}"})

    assert run.tests == UNIT_RESULTS | {"tests/it.rs::good": "passed", "src/lib.rs::one (doc)": "passed"}
    assert "41" in run.report.details["src/lib.rs::tests::bad"]
    assert run.report.files == ["src/lib.rs", "tests/it.rs"]
    assert reported(home, "cargo test --lib --color always -- --nocapture --test-threads 1").tests == UNIT_RESULTS


def test_what_does_not_build_is_one_failure(home):
    run = reported(home, "cargo test", {"src/lib.rs": "fn f() { missing() }"})

    assert run.tests == {"src/lib.rs": "failed"}
    assert "missing" in run.report.details["src/lib.rs"]


def test_an_early_exit_is_no_pass(home):
    run = reported(home, "cargo test --lib", {"src/lib.rs": "#[test] fn stops() { std::process::exit(0) }"})

    assert (run.code, run.tests) == (0, {})
    assert "cut short" in run.report.problem


def test_a_workspace_names_the_crate(home):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["a"]',
        "a/Cargo.toml": PACKAGE.format("my-a"),
        "a/src/lib.rs": "#[test] fn good() {}",
    }

    assert reported(home, "cargo test --lib", files).tests == {"my_a/src/lib.rs::good": "passed"}


def test_a_target_with_no_tests_is_known_to_have_been_built(home):
    run = reported(home, "cargo test", {"src/lib.rs": ""})

    assert (run.tests, run.report.empty) == ({}, ["src/lib.rs"])
