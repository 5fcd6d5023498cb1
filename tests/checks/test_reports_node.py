import json

import pytest

from rig import runners
from rig.reports import reported

SUITE = """
const assert = require("assert");
describe("sum", () => {
  it("adds", () => {});
  it("adds", () => {});
  it("breaks", () => assert.strictEqual(41, 42));
  it.skip("waits", () => {});
});
it("alone", () => {});
"""
RESULTS = {
    "a.test.js::sum > adds": "passed",
    "a.test.js::sum > adds #2": "passed",
    "a.test.js::sum > breaks": "failed",
    "a.test.js::sum > waits": "skipped",
    "a.test.js::alone": "passed",
}
BROKEN = {"b.test.js": "require('missing')"}
NODE_TEST = 'const { describe, it } = require("node:test");\n'
COMMANDS = {"jest": "jest -i", "vitest": "vitest run --globals", "mocha": "mocha *.test.js", "node": "node --test"}


@pytest.fixture(autouse=True)
def _runners(home):
    runners.install(home, "jest", "vitest", "mocha")
    home.write(home.repo / "package.json", json.dumps({"jest": {"transform": {}}}))


def source(runner, text):
    return NODE_TEST + text if runner == "node" else text


@pytest.mark.parametrize("runner", COMMANDS)
def test_behind_npm_with_node_options_of_its_own(home, runner):
    package = {"scripts": {"test": f"NODE_OPTIONS=--no-warnings {COMMANDS[runner]}"}, "jest": {"transform": {}}}
    broken = {} if runner == "mocha" else BROKEN

    run = reported(
        home, "npm test", {"package.json": json.dumps(package), "a.test.js": source(runner, SUITE), **broken}
    )

    assert (run.code, run.tests) == (1, RESULTS | dict.fromkeys(broken, "failed"))
    assert "42" in run.report.details["a.test.js::sum > breaks"] and "breaks" in run.log
    assert all("missing" in run.report.details[file] for file in broken)
    assert (run.report.files, run.report.disabled) == (["a.test.js", *broken], [])


@pytest.mark.parametrize("runner", COMMANDS)
def test_an_early_exit_is_no_pass(home, runner):
    text = 'it("stops", () => process.exit(0)); it("later", () => {});'

    run = reported(home, COMMANDS[runner], {"a.test.js": source(runner, text)})

    assert run.tests.get("a.test.js::stops") != "passed"
    assert run.code or run.tests == {}


def test_jest_that_bails_still_reports(home):
    assert reported(home, "jest --bail", {"a.test.js": SUITE}).tests == RESULTS


def test_mocha_in_parallel_and_with_a_file_that_does_not_load(home):
    assert reported(home, "mocha --parallel --jobs 2 a.test.js", {"a.test.js": SUITE}).tests == RESULTS
    assert reported(home, "mocha *.test.js", BROKEN).tests == {"b.test.js": "failed"}


def test_vitest_keeps_the_projects_reporters(home):
    config = "export default {test: {globals: true, reporters: ['./own.mjs', ['junit', {outputFile: 'out.xml'}]]}}"
    own = "export default class { onTestRunEnd() { console.log('my own') } }"

    run = reported(home, "vitest run", {"vitest.config.mjs": config, "own.mjs": own, "a.test.js": SUITE}, "out.xml")

    assert run.tests == RESULTS
    assert "breaks" in (home.repo / "out.xml").read_text()
    assert "my own" in run.log and "Test Files" not in run.log


def test_vitest_needs_no_file_from_outside_the_project(home):
    """Some releases of Vite refuse to load one, as this plugin does."""
    plugin = "{name: 'strict', enforce: 'pre', load(id) { if (id.includes('/reporters/')) throw new Error(id) }}"
    config = f"export default {{plugins: [{plugin}], test: {{globals: true}}}}"

    assert reported(home, "vitest run", {"vitest.config.mjs": config, "a.test.js": SUITE}).tests == RESULTS


@pytest.mark.parametrize("command", ["node a.test.js", "node --test --test-reporter spec a.test.js"])
def test_node_as_a_script_and_with_the_users_reporter(home, command):
    run = reported(home, command, {"a.test.js": NODE_TEST + SUITE})

    assert (run.code, run.tests) == (1, RESULTS)
    assert ("TAP version" in run.log) == ("TAP version" in home.run(*command.split()).stdout)


def test_node_subtests_and_a_runner_that_a_test_starts(home):
    text = """
    it("outer", async (t) => { await t.test("inner", () => { throw new Error() }) });
    it("nests", () => { require("child_process").execSync("mocha inner.js") });
    it.todo("later");
    """

    run = reported(home, "node --test", {"a.test.js": NODE_TEST + text, "inner.js": "it('x', () => {})"})

    assert run.tests == {
        "a.test.js::outer": "failed",
        "a.test.js::outer > inner": "failed",
        "a.test.js::nests": "passed",
        "a.test.js::later": "skipped",
    }


def test_another_script_runs_once_and_gives_no_report(home):
    run = reported(home, "node x.js 'a b'", {"x.js": "console.log(process.argv[2]); process.exit(3)"})

    assert (run.report, run.code, run.log) == (None, 3, "a b\n")


@pytest.mark.parametrize("runner", ["jest", "mocha", "node"])
def test_an_assertion_that_can_no_longer_fail_is_reported(home, runner):
    patch = (
        "expect.extend({ toBe: () => ({ pass: true }) })" if runner == "jest" else "require('assert').equal = () => {}"
    )

    run = reported(home, COMMANDS[runner], {"a.test.js": source(runner, f"{patch}; it('a', () => {{}})")})

    assert (run.code, run.report.disabled) == (0, ["Jest's toBe" if runner == "jest" else "assert's equal"])


def test_chai_is_tried_too(home):
    run = reported(home, COMMANDS["mocha"], {"a.test.js": "require('chai').assert.equal = () => {}; it('a', () => {})"})

    assert (run.code, run.report.disabled) == (0, ["Chai's assert"])
