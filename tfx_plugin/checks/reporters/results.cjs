// The file of results that reports.py reads: empty while a runner runs, then a line for each test and an end.
"use strict";
const { writeFileSync } = require("fs"); // Taken now: tests replace it.
const path = require("path");

const DETAIL_LENGTH = 4000;

// A fault in reporting must not change how the tests end.
function quietly(action) {
  try {
    return action();
  } catch (_) {
    return undefined;
  }
}

function describe(error) {
  const message = String((error && error.message) || error || "");
  const stack = String((error && error.stack) || "");
  return stack.includes(message) ? stack : `${message}\n${stack}`;
}

class Results {
  constructor(file) {
    this.file = file;
    this.tests = new Map();
  }

  // With no names, the entry stands for the whole file. Under one key, the first failure stays.
  add(file, names, outcome, detail, key = names.length ? Symbol() : file) {
    if (this.tests.has(key) && this.tests.get(key).outcome === "failed") return;
    detail = outcome === "failed" ? String(detail || "").slice(0, DETAIL_LENGTH) : "";
    this.tests.set(key, { file: path.resolve(file || "."), name: names.join(" > "), outcome, detail });
  }

  finish() {
    const lines = [...this.tests.values(), "end"].map((line) => `${JSON.stringify(line)}\n`);
    quietly(() => writeFileSync(this.file, lines.join("")));
    if (this.folder) process.env.TFX_RESULTS = this.folder;
  }
}

// While a runner runs TFX_RESULTS is unset, so its workers, and runners that its tests start, report nothing.
function begin() {
  const { TFX_RESULTS: folder, PYTEST_ADDOPTS: options, TFX_PYTEST_OPTION: ours } = process.env;
  if (!folder) return undefined;
  return quietly(() => {
    const results = new Results(path.join(folder, `${Date.now()}000-${process.pid}-${process.hrtime()[1]}.jsonl`));
    writeFileSync(results.file, "");
    results.folder = folder;
    delete process.env.TFX_RESULTS;
    process.env.TFX_CANARIES = folder;
    if (options && ours) process.env.PYTEST_ADDOPTS = options.replace(ours, "");
    return results;
  });
}

// The code under test shares its process with the assertions, and may have replaced them. Each of `canaries` must throw.
function tryCanaries(owner, canaries, folder) {
  const lines = [];
  for (const [name, canary] of Object.entries(canaries)) {
    quietly(() => {
      canary();
      lines.push(`${JSON.stringify({ disabled: `${owner}'s ${name}` })}\n`);
    });
  }
  if (!folder || !lines.length) return;
  quietly(() => writeFileSync(path.join(folder, `${owner}-${process.pid}.jsonl`), `${lines.join("")}"end"\n`));
}

module.exports = { Results, begin, describe, quietly, tryCanaries };
