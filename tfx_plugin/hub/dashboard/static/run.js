// One run: how it ended and why, what can be done about it, its parts in tabs, and the timeline of its jobs.

import { actionButton } from "./actions.js";
import { query, to } from "./address.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { findingGroups } from "./findings.js";
import {
  callout, clock, count, dotted, duration, errorBox, exact, isLive, note, percent, pill, repoName, scroller, spaced,
  status, table, words,
} from "./format.js";
import { verdict } from "./list.js";
import { proof } from "./proof.js";
import { timeline } from "./timeline.js";

const PANES = { findings, tasks, answer, diff, check, log };
// For each action: its label, and what is asked before it.
const ACTIONS = {
  reply: ["Send answer", "Send this answer? The worker goes on, and may change files."],
  accept: ["Accept test edits", "Accept the worker's edits to your tests, and let the run finish?"],
  resume: ["Resume", "Resume this run? Its workers go on, and may change files."],
  merge: ["Merge", "Land the kept work in your working tree? The run's check, if it has one, must pass."],
  undo: ["Undo", "Revert the files that this run changed? Redo brings the changes back."],
  redo: ["Redo", "Bring this run's changes back into your working tree?"],
  cancel: ["Cancel run", "Stop this run and all its processes? Its changes are kept."],
};
const DONE = { undo: "The run is undone.", redo: "The run's changes are back." };

function tabsOf(run) {
  if (run.tasks.length) return ["tasks", "log"];
  return Object.keys(PANES).filter((tab) => tab !== "tasks" && (tab !== "findings" || run.findings.length));
}

/** What a worker says of work that fell short is not the first thing to read. */
export function tabOf(run, asked) {
  const tabs = tabsOf(run);
  if (tabs.includes(asked)) return asked;
  if (tabs[0] !== "answer") return tabs[0];
  if (isLive(run)) return "log";
  if (run.answer && (run.need === "question" || (run.status === "done" && !run.need))) return "answer";
  return run.changed.length || run.branches.length ? "diff" : "log";
}

export function runDetail(shown) {
  const { run, tab, part, choices } = shown;
  const link = (name) =>
    h("a", { id: `tab-${name}`, href: to(`runs/${run.id}/${name}`), "aria-current": name === tab && "page" }, name);
  return h("article.card.run", { id: `detail-${run.id}` },
    h("div.head", {}, h("h2", { id: "run-title", tabindex: -1 }, run.title), h("a.button", { href: to("runs") }, "Close")),
    h("p.summary", {}, status(run), run.verdict && verdict(run),
      dotted(run.id, repoName(choices, run.root), run.flow, clock(run.started), duration(run.seconds))),
    run.undone && callout("calm", "This run has been undone, so its changes are not in your files."),
    run.error && problem(run),
    run.followers.map(follower),
    tab !== "check" && ending(run),
    run.proof && run.check && proof(run.proof),
    run.notices.map((text) => callout("warn", words(text))),
    !isLive(run) && run.branches.length > 0 &&
      note(`Work that has not landed is kept on ${run.branches.map(({ name }) => name).join(", ")}`),
    actions(run),
    h("nav.tabs", { "aria-label": "Parts of the run" }, tabsOf(run).map(link)),
    h("div", { id: `pane-${tab}` }, part instanceof Error ? errorBox(part) : PANES[tab](shown)),
    run.jobs.length + run.workers.length > 0 && timeline(run),
    cost(run));
}

/** The advice is written for a terminal, where the check's output is a file. */
function problem({ id, error, status: result, latest_check }) {
  const output = () => h("a", { href: to(`runs/${id}/check`) }, "the check's output");
  const parts = latest_check ? error.fix.split(latest_check.log_path) : [error.fix];
  return callout(result === "needs_input" ? "warn" : "bad", h("strong", {}, error.message),
    h("span", {}, parts.map((part, place) => [place > 0 && output(), words(part)])));
}

const runLink = (id) => h("a", { href: to(`runs/${id}`) }, id);

const follower = ({ id, flow, status: result }) =>
  note(flow === "merge" ? "Its merge is run " : "It was answered in run ", runLink(id), `: ${spaced(result)}`);

function actions(run) {
  const button = ({ verb, branch }, place) => {
    const [label, question] = ACTIONS[verb];
    return actionButton(`${label} ${branch}`.trim(), `runs/${run.id}/${verb}${query({ branch })}`, {
      id: `${verb}-${branch}`,
      kind: verb === "cancel" ? "danger" : run.need && place === 0 && "main",
      confirmation: (run.access !== "read" || verb === "cancel") && question,
      box: verb === "reply" && "reply-text",
      done: DONE[verb],
    });
  };
  const offered = run.offers.filter(({ refusal }) => !refusal);
  const refused = run.offers.filter(({ refusal }) => refusal);
  const commands = [...new Set(refused.map(({ verb }) => `\`tfx ${verb} ${run.id}\``))].join(" or ");
  return run.offers.length > 0 && h("div.actions", {},
    offered.some(({ verb }) => verb === "reply") &&
      h("textarea", { id: "reply-text", rows: 3, "aria-label": "Your answer", placeholder: "Your answer" }),
    offered.map(button),
    refused.length > 0 && note(words(`Use ${commands} in a terminal: ${refused[0].refusal}.`)));
}

function cost({ cost: { input, output, cached, known_dollars, unpriced_jobs, on_subscription }, price }) {
  return (input > 0 || known_dollars > 0) && h("p.note", { id: "cost" }, h("strong", {}, "Cost: "), dotted(
    `${exact(input)} tokens in (${percent(cached, input)} cached), ${exact(output)} out`,
    known_dollars && `${price} at list price${on_subscription ? ", which a subscription does not charge" : ""}`,
    unpriced_jobs && `no price is known for ${count(unpriced_jobs, "job")}`));
}

/** The end of the output of a check that is running, or that explains why the run fell short. */
function ending(run) {
  const { state, step, ending: text } = run.latest_check ?? {};
  const isCause = state === "failed" && run.status !== "done" && !(step && (isLive(run) || isBaseline(step)));
  return (state === "running" || state === "stopped" || isCause) &&
    h("section.ending", {}, checkSummary(run), text && scroller("check-ending", "The end of the check's output", text));
}

const isBaseline = (step) => step.includes("baseline-");

function checkSummary({ latest_check: { state, exit_code, step }, check: judged }) {
  const result = { failed: `failed with exit ${exit_code}`, stopped: "stopped before it ended" }[state] ?? state;
  return h("p.summary", {}, h("strong", {}, "Check"), pill(result, state === "stopped" ? "calm" : undefined),
    step && (isBaseline(step) ? "before the work" : step),
    !step && [h("code", {}, judged.command), dotted(duration(judged.seconds), judged.machine && `on ${judged.machine}`)]);
}

function findings({ run, choices }) {
  return findingGroups(run.findings, choices);
}

function tasks({ run }) {
  const place = ({ pull_request_url: url, branch }) =>
    url?.startsWith("https://") ? h("a", { href: url, rel: "noreferrer" }, url) : url ?? branch ?? "–";
  const cells = (task) => [
    task.issue ? `#${task.issue} ${task.task}` : task.task,
    task.run ? runLink(task.run) : "–", pill(spaced(task.status)), task.proof ?? "–", place(task), task.cost || "–",
  ];
  return [
    table(["Task", "Run", "Status", "Proof", "Branch or pull request", "Cost"], run.tasks.map(cells)),
    run.tasks.map(({ run: id, task, error }) => error && note(h("strong", {}, `${id ?? task}: `), error.message)),
  ];
}

function answer({ run }) {
  return run.answer ? scroller("answer", "answer", run.answer.trim()) : note("No answer.");
}

function log({ run, part: { text, cut } }) {
  return [cut && note(words(`This is only the end; \`tfx logs ${run.id}\` shows all of it.`)), scroller("log", "log", text)];
}

function check({ run, part: { text, cut } }) {
  const latest = run.latest_check;
  if (!latest) return note(isLive(run) ? "No check has started yet." : "No check ran, so nothing was proven.");
  const provesNothing = latest.state === "passed" && !run.verified && !isLive(run);
  return [
    checkSummary(run),
    provesNothing && callout("warn", "It exited with 0, but that does not prove the work."),
    cut && note(`This is only the end; the full output is in ${latest.log_path}.`),
    text ? scroller("check", "check", text) : note("It has printed nothing."),
  ];
}
