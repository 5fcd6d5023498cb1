// The page: where the user is, what is fetched for that, and when.

import { api } from "./api.js";
import { h, update } from "./dom.js";
import { quota, tiles, tokens } from "./figures.js";
import { findingsPage } from "./findings.js";
import { runList, welcome } from "./list.js";
import { TEXT_TABS, runDetail, tabOf } from "./run.js";
import { alarm, isLive } from "./words.js";

const POLL_MS = 1500;
const chosen = { days: 7, page: 0 };
const pending = new Set();
let shown = { place: { view: "runs" } };
let trouble = null;
let refusal = null;
let timer;
let turn = 0;

/** From `#/findings`, `#/runs/ID` or `#/runs/ID/TAB`. */
function whereabouts() {
  const [, view, id, tab] = location.hash.split("/");
  return view === "findings" ? { view } : { view: "runs", id: id && encodeURIComponent(id), tab };
}

async function fetchRun({ id, tab: asked }, isAsked) {
  const run = await api(`runs/${id}`);
  const tab = tabOf(run, asked);
  if (!TEXT_TABS.includes(tab)) return { run, tab };
  // A diff of a live run takes a snapshot of the tree, which is too much for every poll.
  const isSame = shown.run?.id === run.id && shown.run.status === run.status && shown.tab === tab;
  if (isSame && !isAsked && (tab === "diff" || !isLive(run))) return { run, tab, excerpt: shown.excerpt };
  return { run, tab, excerpt: await api(`runs/${id}/${tab}`).catch((error) => error) };
}

async function fetchAll(place, isAsked) {
  if (place.view === "findings") return { place, groups: await api("findings") };
  const [list, figures, detail] = await Promise.all([
    api(`runs?page=${chosen.page}`),
    api(`figures?days=${chosen.days}`),
    place.id && fetchRun(place, isAsked).catch((missing) => ({ missing })),
  ]);
  return { place, list, figures, ...detail };
}

async function refresh(isAsked = false) {
  clearTimeout(timer);
  if (document.hidden) return;
  const mine = ++turn;
  const fetched = await fetchAll(whereabouts(), isAsked).catch((error) => error);
  if (mine !== turn) return;
  const before = shown.place;
  trouble = fetched instanceof Error ? fetched : null;
  if (!trouble) shown = fetched;
  timer = setTimeout(refresh, POLL_MS);
  render();
  if (shown.place.id !== before.id) arrive(before);
}

/** Opening a run puts the focus on its title, and closing it puts the focus back on its row. */
function arrive(before) {
  document.getElementById(shown.place.id ? "run-title" : `run-${before.id}`)?.focus();
}

function render() {
  const log = document.getElementById("log");
  const follows = !log || log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
  update(document.body, header(), h("main", {}, [trouble, refusal].map(alarm), content()));
  if (follows && getSelection().isCollapsed) document.getElementById("log")?.scrollTo(0, 1e9);
}

function header() {
  const link = (view, name) => h("a", { href: `#/${view}`, "aria-current": shown.place.view === view && "page" }, name);
  return h("header", {},
    h("a.brand", { href: "#/runs" }, h("img", { src: "/dashboard/static/icon.svg", alt: "" }), "triflux"),
    h("nav", { "aria-label": "Views" }, link("runs", "Runs"), link("findings", "Findings")),
    h("span.pulse", { role: "status", "data-tone": trouble ? "bad" : "good" }, trouble ? "Not live" : "Live"));
}

function content() {
  const { place, groups, list, figures, run, missing } = shown;
  if (groups) return findingsPage(groups, pending);
  if (!list) return null;
  if (!list.runs.length && !chosen.page) return [welcome(), figures.lanes.length > 0 && quota(figures)];
  const side = run ? runDetail(shown, pending) : [alarm(missing), tokens(figures), quota(figures)];
  return h("div.overview", { "data-open": Boolean(run) },
    tiles(figures, chosen.days),
    h("div.split", {}, runList(list, chosen.page, run?.id), h("div.side", {}, side)));
}

async function act({ post, confirmation }) {
  if (pending.has(post) || (confirmation && !confirm(confirmation))) return;
  pending.add(post);
  render();
  refusal = await api(post, "POST").then(() => null, (error) => error);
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
  refusal = null;
  getSelection().removeAllRanges();
  refresh(true);
});
document.addEventListener("visibilitychange", () => refresh(true));
refresh(true);
