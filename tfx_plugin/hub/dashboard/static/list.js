// The list of runs, and the welcome page that is shown while there are none.

import { h } from "./dom.js";
import { ago, dotted, duration, folder, lane, note, now, status } from "./format.js";

const FIRST_STEPS = [
  ['tfx auto "fix the failing test"', "Hand over a task, and have the result proven."],
  ["tfx review --deep", "Have several vendors review your changes."],
  ["tfx doctor", "See which of Claude, Codex and Gemini are ready."],
];

export function runList({ runs, more }, page, openId) {
  const turn = (name, to, isThere) =>
    h("button", { id: name, "data-choice": "page", "data-value": to, "aria-disabled": !isThere && "true" }, name);
  return h("section.card.runs", { "aria-label": "Runs" },
    h("div.head", {}, h("h2", {}, "Runs"), note("every repository, newest first")),
    h("ol", {}, runs.map((run) => h("li", { id: `row-${run.id}` }, row(run, run.id === openId)))),
    (more || page > 0) && h("div.pager", {}, turn("Newer", page - 1, page > 0), turn("Older", page + 1, more)));
}

function row(run, isOpen) {
  const facts = dotted(folder(run.root), run.flow, duration((run.ended ?? now()) - run.started), ago(run.started));
  const href = isOpen ? "#/runs" : `#/runs/${run.id}`;
  return h("a.row", { id: `run-${run.id}`, href, "aria-current": isOpen && "true" },
    h("span.title", { title: run.title }, run.title),
    status(run),
    h("span.facts", {}, facts),
    h("span.lanes", {}, run.lanes.map(lane)),
    run.activity && h("span.activity", {}, run.activity));
}

export function welcome() {
  return h("section.card.empty", {},
    h("img", { src: "/dashboard/static/icon.svg", alt: "" }),
    h("h1", {}, "No runs yet"),
    note("Start one in a repository, or with /tfx-auto in Claude Code. It appears here by itself."),
    h("dl", {}, FIRST_STEPS.map(([command, use]) => [h("dt", {}, use), h("dd", {}, h("code", {}, command))])));
}
