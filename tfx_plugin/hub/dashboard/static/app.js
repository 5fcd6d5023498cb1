// The page: its frame, when it is brought up to date, and what the user's input does.

import { FILTERS, address, here, to } from "./address.js";
import { actionAlert, act, forgetOutcome } from "./actions.js";
import { h, update } from "./dom.js";
import { quota, results, tiles, tokens } from "./figures.js";
import { findingsPage } from "./findings.js";
import { errorBox } from "./format.js";
import { repositoryFilter, runList, welcome } from "./list.js";
import { load } from "./load.js";
import { runDetail } from "./run.js";

const POLL_MS = 1500;
const TYPING_MS = 150;
let shown = { route: { view: "runs" } };
let fetchError = null;
let timer;
let latestRequest = 0;
let isOutdated = true;

/** After the user has done something, nothing that was fetched earlier is reused. */
async function refresh(isUserAction = false) {
  clearTimeout(timer);
  isOutdated ||= isUserAction;
  if (document.hidden) return;
  const request = ++latestRequest;
  const fetched = await load(here(), isOutdated ? {} : shown).catch((error) => error);
  if (request !== latestRequest) return;
  const before = shown.route;
  fetchError = fetched instanceof Error ? fetched : null;
  if (!fetchError) [shown, isOutdated] = [fetched, false];
  timer = setTimeout(refresh, POLL_MS);
  render();
  if (shown.route.id !== before.id) moveFocus(before);
}

/** Opening a run puts the focus on its title, and closing it puts the focus back on its row. */
function moveFocus(before) {
  document.getElementById(shown.route.id ? "run-title" : `run-${before.id}`)?.focus();
}

function render() {
  const isAtEnd = (box) => !box || box.scrollTop + box.clientHeight >= box.scrollHeight - 4;
  const following = ["log", "check", "check-ending"].filter((id) => isAtEnd(document.getElementById(id)));
  const lost = fetchError && h("div.alert", { "data-tone": "bad" }, errorBox(fetchError));
  update(document.body, header(), h("main", {}, content()), h("div.alerts", { role: "alert" }, actionAlert(), lost));
  if (getSelection().isCollapsed) for (const id of following) document.getElementById(id)?.scrollTo(0, 1e9);
  showFilters(document.activeElement);
}

function showFilters(apartFrom) {
  for (const control of document.querySelectorAll("[data-filter]")) {
    if (control !== apartFrom) control.value = here().chosen[control.dataset.filter] ?? "";
  }
}

function header() {
  const link = (name, view = name.toLowerCase()) =>
    h("a", { href: to(view), "aria-current": shown.route.view === view && "page" }, name);
  return h("header", {},
    h("a.brand", { href: "#/runs" }, h("img", { src: "/dashboard/static/icon.svg", alt: "" }), h("span", {}, "triflux")),
    h("nav", { "aria-label": "Views" }, link("Runs"), link("Findings"), link("Results")),
    h("span.pulse", { role: "status", "data-tone": fetchError ? "bad" : "good" }, fetchError ? "Not live" : "Live"));
}

function content() {
  const { route, choices, groups, models, list, figures, days, run, missing } = shown;
  const page = (title, body) =>
    h("section.narrow", {}, h("div.head", {}, h("h1", {}, title), repositoryFilter(choices)), body);
  if (groups) return page("Findings", findingsPage(groups, choices));
  if (models) return page("Results by lane", results(models));
  if (!list) return null;
  const isFiltered = FILTERS.some((name) => route.chosen[name]);
  const isEmpty = list.runs?.length === 0 && !list.needs.length && !isFiltered && !route.chosen.page;
  if (isEmpty) return [welcome(), figures.lanes.length > 0 && quota(figures)];
  const side = run ? runDetail(shown) : [errorBox(missing), tokens(figures), quota(figures)];
  return h("div.overview", { "data-open": Boolean(route.id) && !missing },
    tiles(figures, days), h("div.split", {}, runList(shown, isFiltered), h("div.side", {}, side)));
}

document.addEventListener("click", async ({ target, detail: clicks }) => {
  const button = target.closest("button:not([aria-disabled])");
  // The second click of a double click may land on a button that has only just moved there.
  if (!button || clicks > 1) return;
  if (button.dataset.post) await act(button, render);
  else forgetOutcome();
  refresh(true);
});
document.addEventListener("input", ({ target }) => {
  const { filter } = target.dataset;
  if (!filter) return;
  const changed = address({ [filter]: target.value, page: "", ...(filter === "day" && { since: "" }) });
  // Each letter of a search is no step for the Back button.
  history[filter === "q" && here().chosen.q ? "replaceState" : "pushState"](null, "", changed);
  clearTimeout(timer);
  latestRequest++;
  timer = setTimeout(refresh, TYPING_MS, true);
});
addEventListener("hashchange", () => {
  getSelection().removeAllRanges();
  forgetOutcome();
  showFilters();
  refresh(true);
});
document.addEventListener("visibilitychange", () => refresh(true));
refresh(true);
