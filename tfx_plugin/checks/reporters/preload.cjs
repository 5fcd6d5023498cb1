// Every Node that a check starts loads this. It listens to Jest and Mocha, and adds a reporter to Vitest and node:test.
"use strict";
const fs = require("fs");
const Module = require("module");
const path = require("path");
const { begin, describe, quietly, tryCanaries } = require("./results.cjs");

const MAX_SCRIPT = 2000000;
const IMPORTS_NODE_TEST = /^[^/*\n]*(?:from|require\(|import\(?)\s*["']node:test["']/m;
const RUNS_OTHER_FILES = /\{[^{}]{0,200}\brun\b[^{}]{0,200}\}[^\n]{0,20}["']node:test["']/;
const JEST_OUTCOMES = { passed: "passed", failed: "failed" };
const VITEST_OUTCOMES = { pass: "passed", fail: "failed", skip: "skipped", todo: "skipped" };
// Vitest takes a reporter only as a module, and Vite may refuse to load a file from outside the project.
const VITEST_REPORTER = `data:text/javascript,${encodeURIComponent("export default globalThis.trifluxReporter")}`;
// Assertions, with arguments for which they have to fail.
const FALSE_ASSERTS = {
  ok: [false, "no"],
  fail: ["no"],
  match: ["a", /b/, "no"],
  throws: [() => {}],
  ...Object.fromEntries(["equal", "strictEqual", "deepEqual", "deepStrictEqual"].map((name) => [name, [1, 2, "no"]])),
  ...Object.fromEntries(["notEqual", "notStrictEqual", "notDeepStrictEqual"].map((name) => [name, [1, 1, "no"]])),
};
const FALSE_MATCHERS = {
  toBe: [1, 2],
  toEqual: [1, 2],
  toStrictEqual: [1, 2],
  toBeCloseTo: [1, 2],
  toBeTruthy: [0],
  toBeFalsy: [1],
  toBeNull: [1],
  toBeUndefined: [1],
  toContain: [[1], 2],
  toHaveLength: [[], 1],
  toMatch: ["a", /b/],
  toMatchObject: [{ a: 1 }, { a: 2 }],
  toThrow: [() => {}],
};

let chai;
// Taken now in a runner's workers, since tests replace the environment.
let canaryFolder = process.env.TFX_CANARIES;

function canaries(table, call) {
  return Object.fromEntries(Object.entries(table).map(([name, args]) => [name, () => call(name, args)]));
}

function tryAssert() {
  if (!process.moduleLoadList.includes("NativeModule assert")) return;
  const assert = require("assert");
  tryCanaries("assert", canaries(FALSE_ASSERTS, (name, args) => assert[name](...args)), canaryFolder);
  tryCanaries("strict", canaries(FALSE_ASSERTS, (name, args) => assert.strict[name](...args)), canaryFolder);
}

function tryChai({ assert, expect }) {
  const tried = {
    assert: () => assert.equal(1, 2),
    deepEqual: () => assert.deepEqual(1, 2),
    equal: () => expect(1).to.equal(2),
    eql: () => expect(1).to.eql(2),
  };
  tryCanaries("Chai", tried, canaryFolder);
}

function tryMocha({ Test }) {
  function failingTest() {
    let failure = new Error("It has not ended yet.");
    new Test("canary", () => JSON.parse("")).run((error) => (failure = error));
    if (failure) throw failure;
  }
  tryCanaries("Mocha", { "way of running a test": failingTest }, canaryFolder);
}

// Each test file has an `expect` of its own, which lasts until its environment is torn down.
const watchedEnvironments = new WeakSet();

function watchJestEnvironment({ default: { prototype } }) {
  const { teardown } = prototype;
  if (!teardown || watchedEnvironments.has(prototype)) return;
  watchedEnvironments.add(prototype);
  prototype.teardown = function (...args) {
    const call = (name, [actual, ...expected]) => this.global.expect(actual)[name](...expected);
    tryCanaries("Jest", canaries(FALSE_MATCHERS, call), canaryFolder);
    return teardown.apply(this, args);
  };
}

// Jest's flags for reports replace the project's own settings, so its modules are watched instead.
let jest;

function watchJest(core) {
  async function runCLI(...args) {
    const results = begin();
    if (!results) return core.runCLI(...args);
    watchAssertions();
    const run = (jest = { results });
    // Jest exits from within when it finds no tests, and with --bail.
    const onExit = (code) => (!run.totals || (code && run.totals.numFailedTests)) && results.finish();
    process.once("exit", onExit);
    try {
      return await core.runCLI(...args);
    } finally {
      process.removeListener("exit", onExit);
      jest = undefined;
      results.finish();
    }
  }
  return replacing(core, { runCLI });
}

function watchJestResults(helpers) {
  return replacing(helpers, {
    makeEmptyAggregatedTestResult() {
      const totals = helpers.makeEmptyAggregatedTestResult();
      if (jest && !jest.totals) jest.totals = totals;
      return totals;
    },
    addResult(totals, file) {
      if (jest) {
        jest.totals = totals;
        quietly(() => addJestFile(jest.results, file));
      }
      return helpers.addResult(totals, file);
    },
  });
}

function addJestFile(results, { testFilePath, testResults, testExecError, failureMessage }) {
  if (testExecError) results.add(testFilePath, [], "failed", failureMessage || describe(testExecError));
  for (const test of testResults) {
    const outcome = test.status === "passed" && test.failing ? "skipped" : JEST_OUTCOMES[test.status] || "skipped";
    results.add(testFilePath, [...test.ancestorTitles, test.title], outcome, (test.failureMessages || []).join("\n"));
  }
}

// Jest's exports cannot be assigned to.
function replacing(exported, replacements) {
  const properties = Object.getOwnPropertyDescriptors(exported);
  return Object.defineProperties({}, { ...properties, ...Object.getOwnPropertyDescriptors(replacements) });
}

// Mocha takes only one reporter.
const watchedMochas = new WeakSet();

function watchMocha(Mocha) {
  const { prototype } = Mocha;
  if (!prototype.run || !prototype.loadFiles || watchedMochas.has(prototype)) return;
  watchedMochas.add(prototype);
  const { run, loadFilesAsync } = prototype;
  const begun = new WeakMap();

  if (loadFilesAsync) {
    prototype.loadFilesAsync = async function (...args) {
      const results = begin();
      let loading;
      begun.set(this, results);
      this.suite.on("pre-require", (_, file) => (loading = file));
      try {
        return await loadFilesAsync.apply(this, args);
      } catch (error) {
        if (results) {
          results.add(loading, [], "failed", describe(error));
          results.finish();
        }
        throw error;
      }
    };
  }
  prototype.run = function (...args) {
    const results = begun.get(this) || begin();
    begun.delete(this);
    const runner = run.apply(this, args);
    if (results) {
      watchAssertions();
      quietly(() => listenToMocha(runner, results));
      quietly(() => runner.prependListener("end", () => tryMocha(Mocha)));
    }
    return runner;
  };
}

function listenToMocha(runner, results) {
  const on = (event, outcome) =>
    runner.on(event, (test, error) =>
      quietly(() => {
        const file = test.file || (test.parent && test.parent.file);
        if (test.type === "hook" || !file) results.add(file, [], outcome, `${test.title}\n${describe(error)}`);
        else results.add(file, test.titlePath(), outcome, describe(error), test);
      }),
    );
  on("pass", "passed");
  on("fail", "failed");
  on("pending", "skipped");
  runner.prependListener("end", () => results.finish());
}

function watchModules() {
  const load = Module._load;
  const watchers = new Map([
    ["@jest/core", watchJest],
    ["@jest/test-result", watchJestResults],
  ]);
  Module._load = function (request) {
    const exported = load.apply(this, arguments);
    if (watchers.has(request)) return quietly(() => watchers.get(request)(exported)) || exported;
    if (request === "chai") chai = exported;
    if (/mocha/.test(request)) quietly(() => exported.name === "Mocha" && watchMocha(exported));
    return exported;
  };
}

function watchAssertions() {
  canaryFolder = process.env.TFX_CANARIES;
  process.once("exit", () => {
    quietly(tryAssert);
    if (chai) quietly(() => tryChai(chai));
  });
  const load = Module._load;
  Module._load = function (request) {
    const exported = load.apply(this, arguments);
    if (request === "chai") chai = exported;
    if (/jest-environment-(node|jsdom)/.test(request)) quietly(() => watchJestEnvironment(exported));
    return exported;
  };
}

function addVitestReporter() {
  const words = process.argv.slice(2);
  if (["list", "bench", "init", "complete"].includes(words[0])) return;
  const named = words.some((word) => /^--reporters?(=|$)/.test(word));
  const flags = [...(named ? [] : ["--reporter=default"]), `--reporter=${VITEST_REPORTER}`];
  process.argv.splice(words.includes("--") ? process.argv.indexOf("--") : process.argv.length, 0, ...flags);

  globalThis.trifluxReporter = class {
    async onInit(vitest) {
      this.vitest = vitest;
      this.results = begin();
      if (!named) await restoreVitestReporters(vitest).catch(() => {});
    }

    // Vitest 3 calls both of these.
    onFinished() {
      this.onTestRunEnd();
    }

    onTestRunEnd() {
      const { results } = this;
      this.results = undefined;
      if (!results) return;
      quietly(() => {
        const files = this.vitest.state.getFiles();
        // Projects may share a file, and which of them is first must not be a matter of timing.
        files.sort((one, other) => String(one.projectName).localeCompare(String(other.projectName)));
        for (const file of files) addVitestTask(results, file.filepath, file, []);
        results.finish();
      });
    }
  };
}

// --reporter has replaced those of the project's configuration.
async function restoreVitestReporters(vitest) {
  const configured = [].concat(((vitest.vite || vitest.server).config.test || {}).reporters || []);
  if (!configured.length) return;
  const importFile = (file) => import(require("url").pathToFileURL(file).href);
  const dist = path.join(path.dirname(fs.realpathSync(process.argv[1])), "dist");
  const builtIn = (await importFile(path.join(dist, "node.js"))).ReportersMap ||
    (await importFile(path.join(dist, "reporters.js"))).ReportersMap;
  const reporters = [];
  for (const entry of configured) {
    const [name, options = {}] = [].concat(entry);
    if (name === "default") reporters.push(vitest.reporters[0]);
    else if (typeof name !== "string") reporters.push(name);
    else {
      const source = name === "html" ? "@vitest/ui/reporter" : name;
      const load = () => (vitest.import ? vitest.import(source) : vitest.runner.executeId(source));
      reporters.push(new (builtIn[name] || (await load()).default)(options));
    }
  }
  const [usual] = vitest.reporters.splice(0, 1, ...reporters);
  await Promise.all(reporters.map((reporter) => reporter !== usual && reporter.onInit && reporter.onInit(vitest)));
}

function addVitestTask(results, file, task, names) {
  const { state, errors = [] } = task.result || {};
  const detail = errors.map((error) => `${describe(error)}\n${error.diff || ""}`).join("\n");
  if (task.tasks) {
    if (errors.length) results.add(file, [], "failed", detail);
    for (const child of task.tasks) addVitestTask(results, file, child, [...names, child.name]);
    return;
  }
  const outcome = state === "pass" && task.fails ? "skipped" : VITEST_OUTCOMES[state || task.mode];
  if (outcome) results.add(file, names, outcome, detail);
}

function usesNodeTest(script) {
  if (!script || /[\\/]node_modules[\\/]/.test(script) || process.send) return false;
  const status = fs.statSync(script);
  const source = status.isFile() && status.size < MAX_SCRIPT ? fs.readFileSync(script, "utf8") : "";
  return source.includes("node:test") && IMPORTS_NODE_TEST.test(source) && !RUNS_OTHER_FILES.test(source);
}

// Node has read its options before it loads this file, so it has to start again.
function restartWithReporter(script) {
  const options = [...(process.env.NODE_OPTIONS || "").split(" "), ...process.execArgv];
  const count = (flag) => options.filter((option) => option.split("=")[0] === flag).length;
  if (count("--watch") || !process.allowedNodeEnvironmentFlags.has("--test-reporter")) return;
  const results = begin();
  if (!results) return;

  const flags = [];
  if (!count("--test-reporter")) {
    flags.push(`--test-reporter=${process.stdout.isTTY || parseInt(process.versions.node) >= 23 ? "spec" : "tap"}`);
  }
  if (!count("--test-reporter-destination")) flags.push("--test-reporter-destination=stdout");
  const reporter = require("url").pathToFileURL(path.join(__dirname, "node_test.mjs"));
  flags.push(`--test-reporter=${reporter}`, "--test-reporter-destination=stderr");

  const argv = [...process.execArgv.filter((option) => option !== "--"), ...flags, ...process.argv.slice(1)];
  const env = { ...process.env, TFX_NODE_TEST: JSON.stringify([process.pid, results.file]) };
  const child = require("child_process").spawnSync(process.execPath, argv, { env, stdio: "inherit" });
  if (child.error) return;
  if (script && child.status && !quietly(() => fs.statSync(results.file).size)) {
    results.add(script, [], "failed", "The file stopped before its tests had run.");
    results.finish();
  }
  if (child.signal) process.kill(process.pid, child.signal);
  process.exit(child.status === null ? 1 : child.status);
}

// A package manager's scripts may set NODE_OPTIONS. The wrapper, which has left PATH, puts this file back in it.
function wrapNodeAgain() {
  const folder = path.join(__dirname, "../wrappers/node");
  if (fs.existsSync(folder)) process.env.PATH = `${folder}${path.delimiter}${process.env.PATH}`;
}

function main() {
  const isWorker = process.env.NODE_TEST_CONTEXT || process.env.JEST_WORKER_ID || process.env.TFX_NODE_TEST;
  if (canaryFolder && isWorker) watchAssertions();
  if (!process.env.TFX_RESULTS || process.env.NODE_TEST_CONTEXT || !require("worker_threads").isMainThread) return;
  if (process.execArgv.includes("--test")) return restartWithReporter();
  const script = quietly(() => require.resolve(process.argv[1])) || "";
  if (/[\\/]vitest[\\/]vitest\.mjs$/.test(script)) return addVitestReporter();
  if (quietly(() => usesNodeTest(script))) return restartWithReporter(script);
  if (/^(npm|npx|pnpm|yarn|cross-env)\b/.test(path.basename(script))) wrapNodeAgain();
  watchModules();
}

quietly(main);
