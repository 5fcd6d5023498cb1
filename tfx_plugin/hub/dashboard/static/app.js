// The page: where the user is, what is fetched for that, and when.

import { api } from "./api.js";
import { h, update } from "./dom.js";
import { quota, tiles, tokens } from "./figures.js";
import { findingsPage } from "./findings.js";
import { runList, welcome } from "./list.js";
import { TEXT_TABS, runDetail, tabOf } from "./run.js";
import { errorBox, isLive } from "./format.js";

const POLL_MS = 1500;
const chosen = { days: 7, page: 0 };
const pending = new Set();
let shown = { route: { view: "runs" } };
let fetchError = null;
let actionError = null;
let timer;
let latestRequest = 0;

/** From `#/findings`, `#/runs/ID` or `#/runs/ID/TAB`. */
function currentRoute() {
  const [, view, id, tab] = location.hash.split("/");
  return view === "findings" ? { view } : { view: "runs", id: id && encodeURIComponent(id), tab };
}

async function fetchRun({ id, tab: asked }, isUserAction) {
  const run = await api(`runs/${id}`);
  const tab = tabOf(run, asked);
  if (!TEXT_TABS.includes(tab)) return { run, tab };
  // A diff of a live run takes a snapshot of the tree, which is too much for every poll.
  const isSame = shown.run?.id === run.id && shown.run.status === run.status && shown.tab === tab;
  if (isSame && !isUserAction && (tab === "diff" || !isLive(run))) return { run, tab, excerpt: shown.excerpt };
  return { run, tab, excerpt: await api(`runs/${id}/${tab}`).catch((error) => error) };
}

async function fetchAll(route, isUserAction) {
  if (route.view === "findings") return { route, groups: await api("findings") };
  const [list, figures, detail] = await Promise.all([
    api(`runs?page=${chosen.page}`),
    api(`figures?days=${chosen.days}`),
    route.id && fetchRun(route, isUserAction).catch((missing) => ({ missing })),
  ]);
  return { route, list, figures, ...detail };
}

async function refresh(isUserAction = false) {
  clearTimeout(timer);
  if (document.hidden) return;
  const request = ++latestRequest;
  const fetched = await fetchAll(currentRoute(), isUserAction).catch((error) => error);
  if (request !== latestRequest) return;
  const before = shown.route;
  fetchError = fetched instanceof Error ? fetched : null;
  if (!fetchError) shown = fetched;
  timer = setTimeout(refresh, POLL_MS);
  render();
  if (shown.route.id !== before.id) moveFocus(before);
}

/** Opening a run puts the focus on its title, and closing it puts the focus back on its row. */
function moveFocus(before) {
  document.getElementById(shown.route.id ? "run-title" : `run-${before.id}`)?.focus();
}

function render() {
  const log = document.getElementById("log");
  const follows = !log || log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
  update(document.body, header(), h("main", {}, errorBox(fetchError), errorBox(actionError), content()));
  if (follows && getSelection().isCollapsed) document.getElementById("log")?.scrollTo(0, 1e9);
}

function header() {
  const link = (view, name) => h("a", { href: `#/${view}`, "aria-current": shown.route.view === view && "page" }, name);
  return h("header", {},
    h("a.brand", { href: "#/runs" }, h("img", { src: "/dashboard/static/icon.svg", alt: "" }), "triflux"),
    h("nav", { "aria-label": "Views" }, link("runs", "Runs"), link("findings", "Findings")),
    h("span.pulse", { role: "status", "data-tone": fetchError ? "bad" : "good" }, fetchError ? "Not live" : "Live"));
}

function content() {
  const { route, groups, list, figures, run, missing } = shown;
  if (groups) return findingsPage(groups, pending);
  if (!list) return null;
  if (!list.runs.length && !chosen.page) return [welcome(), figures.lanes.length > 0 && quota(figures)];
  const side = run ? runDetail(shown, pending) : [errorBox(missing), tokens(figures), quota(figures)];
  return h("div.overview", { "data-open": Boolean(run) },
    tiles(figures, chosen.days),
    h("div.split", {}, runList(list, chosen.page, run?.id), h("div.side", {}, side)));
}

async function act({ post, confirmation }) {
  if (pending.has(post) || (confirmation && !confirm(confirmation))) return;
  pending.add(post);
  render();
  actionError = await api(post, "POST").then(() => null, (error) => error);
  pending.delete(post);
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button:not([aria-disabled])");
  if (!button) return;
  const { choice, value, post } = button.dataset;
  if (choice) chosen[choice] = Number(value);
  if (post) await act(button.dataset);
  refresh(true);
});
addEventListener("hashchange", () => {
  actionError = null;
  getSelection().removeAllRanges();
  refresh(true);
});
document.addEventListener("visibilitychange", () => refresh(true));
refresh(true);
