// The tiles, the token chart and the plans. Each says what it counts.

import { h } from "./dom.js";
import { ago, clock, colour, count, dotted, duration, exact, lane, note, now, percent, short, sum } from "./format.js";

const PERIODS = [[1, "24 hours"], [7, "7 days"], [30, "30 days"]];
const METER = { min: 0, max: 100, low: 49.99, high: 79.99, optimum: 0 };

export function tiles(figures, days) {
  const period = ([value, name]) =>
    h("button", { "data-choice": "days", "data-value": value, "aria-pressed": String(value === days) }, name);
  return h("section.figures", { "aria-label": "Figures" },
    h("div.head", {}, h("h1", {}, "Overview"),
      h("div.switch", { role: "group", "aria-label": "Period" }, PERIODS.map(period))),
    h("div.tiles", {}, runningNow(figures.now), success(figures.ended), agreement(figures.agreement), offClaude(figures)));
}

function tile(id, name, value, ...lines) {
  const notes = lines.filter(Boolean).map((line) => note(line));
  return h("div.card.tile", { id }, h("h2", {}, name), h("p.value", {}, value), notes);
}

function runningNow({ runs, jobs, team_limit, team_workers }) {
  const limit = `adaptive limit: ${team_limit} of ${count(team_workers, "team worker")}`;
  return tile("at-work", "Running now", count(jobs, "job"), `in ${count(runs, "run")}`, team_limit > 0 && limit);
}

function success({ done = 0, cancelled = 0, needs_input = 0, ...others }) {
  const judged = done + needs_input + sum(Object.values(others));
  const rest = Object.entries(others).map(([name, number]) => `${exact(number)} ${name}`);
  return tile("success", "Success", percent(done, judged), `${exact(done)} of ${count(judged, "ended run")} done`,
    dotted(...rest, needs_input && `${exact(needs_input)} stopped for input`,
      cancelled && `${exact(cancelled)} cancelled, not counted`));
}

function agreement({ agreed, standing, reviews }) {
  if (!reviews) return tile("agreement", "Agreement", "–", "no review by several lanes");
  return tile("agreement", "Agreement", percent(agreed, standing),
    `${exact(agreed)} of ${count(standing, "finding")} agreed`,
    `in ${count(reviews, "recent review")} by several lanes`);
}

function offClaude({ off_claude, lanes }) {
  const all = sum(lanes.map(({ tokens }) => tokens.input + tokens.output));
  const share = `${percent(off_claude, all)} of ${short(all)} job tokens, in and out, ran on other CLIs`;
  return tile("off-claude", "Tokens kept off Claude", short(off_claude), all ? share : "no job has reported any");
}

export function tokens({ chart, lanes }) {
  const used = lanes.filter(({ jobs }) => jobs);
  const cells = ({ lane: name, jobs, tokens }) =>
    h("tr", {}, h("th", { scope: "row" }, lane(name)),
      [jobs, tokens.input, tokens.output].map((n) => h("td", {}, exact(n))));
  const heads = ["Lane", "Jobs", "Tokens in", "Tokens out"].map((name) => h("th", { scope: "col" }, name));
  return h("section.card", { id: "tokens" },
    h("div.head", {}, h("h2", {}, "Tokens by lane"),
      note(`as the CLIs reported them, per ${count(chart.step / 3600, "hour")}`)),
    used.length ? [bars(chart), h("table", {}, h("tr", {}, heads), used.map(cells))] : note("No job in this period."));
}

function bars({ start, step, series }) {
  const lanes = Object.entries(series);
  const totals = (lanes[0]?.[1] ?? []).map((_, place) => sum(lanes.map(([, spent]) => spent[place])));
  const peak = Math.max(1, ...totals);
  const bar = (_, place) => {
    const parts = lanes.map(([name, spent]) => [name, spent[place]]).filter(([, spent]) => spent);
    const amounts = parts.map(([name, spent]) => `${name} ${exact(spent)}`);
    return h("div", { title: dotted(`From ${clock(start + place * step)}`, ...amounts) },
      parts.map(([name, spent]) => h("i", { style: `${colour(name)} height: ${(100 * spent) / peak}%;` })));
  };
  return h("div.chart", { role: "img", "aria-label": `Tokens over time; the tallest bar is ${exact(peak)}` },
    h("div.axis", {}, short(peak)),
    h("div.bars", {}, totals.map(bar)),
    h("div.axis", {}, h("span", {}, clock(start)), h("span", {}, "now")));
}

export function quota({ lanes }) {
  return h("section.card", { id: "quota" },
    h("div.head", {}, h("h2", {}, "Quota"), note("share of each plan used, as last reported")),
    lanes.length ? lanes.map(plan) : note("Figures appear once Claude Code or Codex has answered on a subscription."));
}

function plan({ lane: name, windows, limited_until }) {
  return h("div.plan", {}, lane(name),
    h("div", {},
      limited_until &&
        h("p.limit", { title: clock(limited_until) }, `At its limit; lifts in ${duration(limited_until - now())}`),
      windows.map((window) => quotaWindow(name, window)),
      !windows.length && !limited_until && note("no reading")));
}

function quotaWindow(laneName, { name, percent: used, resets_at, seen_at }) {
  const meter = { ...METER, value: used, "aria-label": `${laneName} ${name}` };
  return h("div.window", {}, h("span", {}, name), h("meter", meter), h("b", {}, percent(used, 100)),
    h("span.note", { title: resets_at && clock(resets_at) },
      dotted(resets_at && `resets in ${duration(resets_at - now())}`, `seen ${ago(seen_at)}`)));
}
