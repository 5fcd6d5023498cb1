// A reporter for node:test that prints nothing. preload.cjs adds it, and seen the file for its results.
import path from "node:path";
import shared from "./results.cjs";

const { Results, describe, quietly } = shared;
const [parent, file] = JSON.parse(process.env.TFX_NODE_TEST || "[]");
const script = process.argv[1];

function add(results, seen, passed, { name, nesting, file = script, skip, todo, expectFailure, details = {} }) {
  if (file.startsWith("file:")) file = decodeURIComponent(new URL(file).pathname);
  const error = details.error || {};
  const detail = describe(error.cause || error);
  const skipped = [skip, todo, expectFailure].some((reason) => reason !== undefined && reason !== false);
  if (nesting === 0 && path.resolve(name) === file) {
    // A file that exits before it has run a test is itself reported as a test that passed.
    if (!passed && error.failureType !== "subtestsFailed") results.add(file, [], "failed", seen.stderr.get(file) || detail);
  } else if (details.type !== "suite" || skipped) {
    const outcome = skipped ? "skipped" : passed ? "passed" : "failed";
    results.add(file, [...seen.open.slice(0, nesting), name], outcome, detail);
  } else if (!passed && error.failureType !== "subtestsFailed") {
    results.add(file, [], "failed", detail);
  }
}

export default async function* report(events) {
  const results = new Results(file);
  const seen = { open: [], stderr: new Map() };
  for await (const { type, data } of events) {
    quietly(() => {
      if (type === "test:start") seen.open[data.nesting] = data.name;
      if (type === "test:pass" || type === "test:fail") add(results, seen, type === "test:pass", data);
      if (type === "test:stderr") {
        const source = path.resolve(data.file);
        seen.stderr.set(source, `${seen.stderr.get(source) || ""}${data.message}`.slice(-2000));
      }
    });
  }
  // A process that a test forks inherits Node's options, and with them this reporter.
  if (parent === process.ppid) results.finish();
}
