// Formatting of numbers and times, and the small elements that every view shares.

import { h } from "./dom.js";

const LANES = ["claude", "codex", "gemini", "antigravity"];
const TONES = {
  good: ["done", "done, verified", "passed", "approve", "accepted", "reproduced"],
  busy: ["running", "parked"],
  warn: ["done, unverified", "partial", "needs input", "incomplete", "medium",
    "question", "test edits", "unmerged branch"],
  calm: ["ok", "cancelled", "low", "pending", "stopped", "waiting", "dropped"],
};

export const now = () => Date.now() / 1000;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const exact = (number) => number.toLocaleString("en");
export const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const count = (number, noun) => `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part, whole) => (whole ? `${Math.floor((100 * part) / whole)}%` : "–");
export const repoName = ({ repositories }, root) => repositories.find((each) => each.root === root)?.name ?? root;
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
export const spaced = (name) => name.replaceAll("_", " ");
export const isLive = (run) => TONES.busy.includes(run.status);

export function duration(seconds) {
  if (seconds < 10) return `${Math.max(0, seconds).toFixed(1)}s`;
  const [s, m, hours] = [seconds, seconds / 60, seconds / 3600].map(Math.floor);
  if (hours >= 24) return `${Math.floor(hours / 24)}d ${hours % 24}h`;
  return hours ? `${hours}h ${m % 60}m` : m ? `${m}m ${s % 60}s` : `${s}s`;
}

export const ago = (moment) => (now() - moment < 60 ? "just now" : `${duration(now() - moment).split(" ")[0]} ago`);

export const clock = (moment) =>
  new Date(moment * 1000).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

export function pill(word, tone = Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "bad") {
  return h("span.pill", { "data-tone": tone }, word);
}

/** As `tfx status` words it: work that no check has proven is not just done. */
export function status(run) {
  if (run.undone) return pill(`${spaced(run.status)}, undone`, "calm");
  const isJudged = run.status === "done" && run.flow !== "undo" && (run.verified || run.access !== "read");
  return pill(isJudged ? `done, ${run.verified ? "verified" : "unverified"}` : spaced(run.status));
}

/** The style that gives an element its lane's colour. A lane of the user's own takes a hue from its name. */
export function colour(name) {
  const hue = sum([...name].map((letter) => letter.codePointAt(0) * 47)) % 360;
  return `--lane: ${LANES.includes(name) ? `var(--${name})` : `hsl(${hue} 50% 55%)`};`;
}

export const lane = (name) => h("span.lane", { style: colour(name) }, name);
export const callout = (tone, ...content) => h("p.callout", { "data-tone": tone }, content);
export const errorBox = (error, tone = "bad") => error && callout(tone, h("strong", {}, error.message), words(error.fix));
export const scroller = (id, name, text) => h("pre.text", { id, tabindex: 0, role: "region", "aria-label": name }, text);

/** A message in which `this` is a command. */
export const words = (text) => h("span", {}, text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part)));

export function table(heads, rows) {
  return h("div.scrolls", {}, h("table", {},
    h("tr", {}, heads.map((name) => h("th", { scope: "col" }, name))),
    rows.map(([first, ...rest]) => h("tr", {}, h("th", { scope: "row" }, first), rest.map((cell) => h("td", {}, cell))))));
}

export const note = (...text) => h("p.note", {}, text);
