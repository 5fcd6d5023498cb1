// One run: how it ended, its proof, the timeline of its jobs, and its answer, findings, log, diff and check.

import { h } from "./dom.js";
import { findingGroups } from "./findings.js";
import { proof } from "./proof.js";
import { timeline } from "./timeline.js";
import { clock, dotted, duration, errorBox, folder, isLive, note, pill, status } from "./format.js";

export const TEXT_TABS = ["log", "diff", "check"];
const PANES = { findings, answer, log, diff, check };
const DIFF_KINDS = { "+": "added", "-": "removed", "@": "hunk" };

const tabsOf = (run) => Object.keys(PANES).filter((tab) => tab !== "findings" || run.findings.length);

/** If the URL names no tab, a run that was opened while running stays on its log, where the user may be reading. */
export function tabOf(run, asked) {
  if (tabsOf(run).includes(asked)) return asked;
  const tab = isLive(run) || !run.answer ? "log" : tabsOf(run)[0];
  if (location.hash === `#/runs/${run.id}`) history.replaceState(null, "", `#/runs/${run.id}/${tab}`);
  return tab;
}

export function runDetail({ run, tab, excerpt }, pending) {
  const link = (name) =>
    h("a", { id: `tab-${name}`, href: `#/runs/${run.id}/${name}`, "aria-current": name === tab && "page" }, name);
  return h("article.card.run", { id: `detail-${run.id}` },
    h("div.head", {},
      h("h2", { id: "run-title", tabindex: -1 }, run.title),
      isLive(run) && cancel(run, pending),
      h("a.button", { href: "#/runs" }, "Close")),
    h("p.summary", {}, status(run), run.verdict && pill(run.verdict),
      dotted(run.id, folder(run.root), run.flow, clock(run.started), duration(run.seconds))),
    errorBox(run.error, run.status === "needs_input" ? "warn" : "bad"),
    run.proof && proof(run.proof),
    run.notices.map(caution),
    !isLive(run) && run.branches.map(({ name }) => caution(`Work that has not landed is kept on ${name}`)),
    timeline(run),
    h("nav.tabs", { "aria-label": "Parts of the run" }, tabsOf(run).map(link)),
    h("div", { id: `pane-${tab}` }, excerpt instanceof Error ? errorBox(excerpt) : PANES[tab](run, excerpt, pending)));
}

const caution = (text) => h("p.callout", { "data-tone": "warn" }, text);

function cancel(run, pending) {
  const post = `runs/${run.id}/cancel`;
  const confirmation = "Stop this run and all its processes? Its changes are kept.";
  const label = pending.has(post) ? "Stopping…" : "Cancel run";
  return h("button.danger", { "data-post": post, "data-confirmation": confirmation }, label);
}

const scroller = (name, text) => h("pre.text", { id: name, tabindex: 0, role: "region", "aria-label": name }, text);

function findings(run, _, pending) {
  return findingGroups(run.findings, pending);
}

function answer(run) {
  return run.answer ? scroller("answer", run.answer.trim()) : note("No answer.");
}

function log(run, { text, cut }) {
  return [cut && note(`This is only the end; tfx logs ${run.id} shows all of it.`), scroller("log", text)];
}

function check(run, { text, cut }) {
  if (!run.check) return note(isLive(run) ? "No check has ended yet." : "No check ran, so nothing was proven.");
  const { command, exit_code, seconds, log_path, machine } = run.check;
  return [
    h("p.summary", {}, pill(exit_code ? `failed with exit ${exit_code}` : "passed"),
      h("code", {}, command), dotted(duration(seconds), machine && `on ${machine}`)),
    !exit_code && run.verified === false && !isLive(run) && caution("It exited with 0, but that does not prove the work."),
    cut && note(`This is only the end; the full output is in ${log_path}.`),
    text ? scroller("check", text) : note("It printed nothing."),
  ];
}

function diff(run, { text, cut }) {
  return [
    isLive(run) && h("div.head", {}, note("The changes as of the last refresh."), h("button", {}, "Refresh")),
    text ? text.split(/^(?=diff --git )/m).map(patch) : note("No file changed."),
    cut && note(`This is only the start; tfx diff ${run.id} shows all of it.`),
  ];
}

function patch(text) {
  const [first, ...lines] = text.replace(/\n$/, "").split("\n");
  const start = lines.findIndex((line) => line.startsWith("@@"));
  const [header, body] = start < 0 ? [lines, []] : [lines.slice(0, start), lines.slice(start)];
  const name = first.match(/^diff --git a\/(.*) b\/\1$/)?.[1] ?? first.replace("diff --git ", "");
  const remarks = header.filter((line) => !/^(index|---|\+\+\+) /.test(line));
  return h("section.patch", {},
    h("div.head", {}, h("code", {}, name), note(dotted(...remarks))),
    h("pre", {}, body.map((line) => h("span", { class: DIFF_KINDS[line[0]] }, `${line}\n`))));
}
