// The list of runs with its filters, and the welcome page that is shown while there are none.

import { address, only, to } from "./address.js";
import { h } from "./dom.js";
import { clock, dotted, duration, errorBox, lane, note, pill, repoName, spaced, status } from "./format.js";

const STATUSES = [
  "needs_you", "live", "done", "failed", "partial", "needs_input", "conflict", "stuck", "parked", "cancelled", "lost", "undone",
];
const FIRST_STEPS = [
  ['tfx auto "fix the failing test"', "Hand over a task, and have the result proven."],
  ["tfx review --deep", "Have several vendors review your changes."],
  ["tfx doctor", "See which of Claude, Codex and Gemini are ready."],
];

export function runList(shown, isFiltered) {
  return h("section.card.runs", { "aria-label": "Runs" },
    filters(shown, isFiltered), shown.list instanceof Error ? errorBox(shown.list) : groups(shown));
}

function select(filter, label, options) {
  const all = [["", `Any ${label.toLowerCase()}`], ...options];
  return h("select", { id: `filter-${filter}`, "data-filter": filter, "aria-label": label },
    all.map(([value, name]) => h("option", { value }, name)));
}

export const repositoryFilter = ({ repositories }) =>
  select("repo", "Repository", repositories.map(({ key, name }) => [key, name]));

function filters({ choices, route: { chosen: { flow, since } } }, isFiltered) {
  const input = (filter, type, label, more) =>
    h("input", { id: `filter-${filter}`, type, "data-filter": filter, "aria-label": label, ...more });
  return h("div.filters", { role: "search" },
    input("q", "search", "Search", { placeholder: "Search by words or id", maxlength: 500 }),
    repositoryFilter(choices),
    select("status", "Status", STATUSES.map((name) => [name, spaced(name)])),
    select("lane", "Lane", choices.lanes.map((name) => [name, name])),
    input("day", "date", "Day", { max: "9999-12-31" }),
    isFiltered && h("div.head", {},
      note(dotted(flow && (flow === "tasks" ? "without undos, merges and queues" : `only ${flow} runs`),
        since && `since ${clock(since)}`)),
      note(h("a", { href: only({}) }, "Clear filters"))));
}

function groups({ list: { needs, more_needs, runs, more }, route, choices, run: open }) {
  const page = Number(route.chosen.page ?? 0);
  const rows = (id, some) =>
    h("ol", { id }, some.map((run) => h("li", { id: `row-${run.id}` }, row(run, choices, run.id === open?.id))));
  const turn = (name, number) => h("a.button", { id: name, href: address({ page: number }) }, name);
  return [
    needs.length > 0 && [
      h("div.head", { id: "needs-head" }, h("h2", {}, "Needs you"),
        more_needs && note(h("a", { href: address({ status: "needs_you" }) }, "Show all"))),
      rows("needs", needs),
    ],
    runs.length > 0 && [h("div.head", {}, h("h2", {}, "Runs"), note("newest first")), rows("others", runs)],
    !needs.length && !runs.length && note("No run matches."),
    (more || page > 0) &&
      h("div.pager", {}, page > 0 ? turn("Newer", page - 1) : h("span", {}), more && turn("Older", page + 1)),
  ];
}

function row(run, choices, isOpen) {
  const level = run.level && run.level !== "none" && `proof: ${run.level}`;
  const facts = dotted(repoName(choices, run.root), clock(run.started), duration(run.seconds));
  const needSaysIt = run.need && ["needs_input", run.need].includes(run.status);
  return h("a.row", { id: `run-${run.id}`, href: to(isOpen ? "runs" : `runs/${run.id}`), "aria-current": isOpen && "true" },
    h("span.head", {},
      h("span.title", { title: run.title }, run.title),
      h("span.pills", {}, run.verdict && verdict(run), run.need && pill(run.need), !needSaysIt && status(run))),
    h("span.facts", {},
      h("span", {}, h("code", {}, run.id), ` · ${facts}`),
      h("span.lanes", {}, dotted(run.flow !== "quick" && run.flow, level), run.lanes.map(lane))),
    run.activity && h("span.activity", {}, run.activity));
}

export const verdict = (run) => pill(run.verdict === "changes" ? "changes needed" : run.verdict);

export function welcome() {
  return h("section.card.empty", {},
    h("img", { src: "/dashboard/static/icon.svg", alt: "" }),
    h("h1", {}, "No runs yet"),
    note("Start one in a repository, or with /tfx-auto in Claude Code. It appears here by itself."),
    h("dl", {}, FIRST_STEPS.map(([command, use]) => [h("dt", {}, use), h("dd", {}, h("code", {}, command))])));
}
