// What a run's check shows: the proof's level, and the tests behind it.

import { h } from "./dom.js";
import { exact, note, scroller } from "./format.js";

const LEVELS = {
  fixed: "The check failed before, and now passes with your tests as they were.",
  tested: "A test that the worker added fails on the old code, and nothing broke.",
  passing: "The check passed before too, so nothing broke, and nothing more is shown.",
  reviewed: "The check passes with edits to your tests, which were approved.",
  none: "The check does not show that the work is right.",
};
const GROUPS = {
  broken: "broken", still_failing: "still failing", no_longer_run: "no longer run",
  fixed: "fixed", added: "added", flaky: "flaky",
};
// A run keeps no more names than this in each group.
const MAX_LISTED_TESTS = 1000;

export function proof({ level, ...tests }) {
  const group = ([name, words]) => {
    const number = `${exact(tests[name].length)}${tests[name].length === MAX_LISTED_TESTS ? "+" : ""}`;
    return tests[name].length > 0 && h("div", { id: `proof-${name}` },
      h("h4", {}, `${number} ${words}`),
      scroller(`tests-${name}`, `Tests: ${words}`, tests[name].join("\n")));
  };
  return h("section.proof", { "aria-label": "Proof" },
    note(h("strong", {}, `Proof: ${level}`), ` ${LEVELS[level]}`), Object.entries(GROUPS).map(group));
}
