// The tiles, the token chart, the plans and each lane's results. Each says what it counts.

import { address, only } from "./address.js";
import { h } from "./dom.js";
import {
  ago, clock, colour, count, dotted, duration, exact, lane, note, now, percent, short, spaced, sum, table,
} from "./format.js";

const PERIODS = [[1, "24 hours"], [7, "7 days"], [30, "30 days"]];
const METER = { min: 0, max: 100, low: 49.99, high: 79.99, optimum: 0 };

export function tiles(figures, days) {
  const period = ([value, name]) => h("a", { href: address({ days: value }), "aria-current": value === days && "true" }, name);
  const since = figures.chart.start;
  return h("section.figures", { "aria-label": "Figures" },
    h("div.head", {}, h("h1", {}, "Overview"), h("nav.switch", { "aria-label": "Period" }, PERIODS.map(period))),
    h("div.tiles", {},
      runningNow(figures.now), success(figures.ended, since), agreement(figures.agreement, since), offClaude(figures, since)));
}

/** `filters` find the runs that it counts. */
function tile(id, name, filters, value, ...lines) {
  return h("div.card.tile", { id }, h("h2", {}, name), h("a.value", { href: only(filters) }, value),
    lines.filter(Boolean).map((line) => note(line)));
}

/** A link for each of the `[text, filters]`. */
function links(parts) {
  return parts.map(([text, filters], place) => [place > 0 && " · ", h("a", { href: only(filters) }, text)]);
}

function runningNow({ runs, jobs, team_limit, team_workers }) {
  const limit = `adaptive limit: ${team_limit} of ${count(team_workers, "team worker")}`;
  return tile("at-work", "Running now", { status: "live" }, count(jobs, "job"), `in ${count(runs, "run")}`,
    team_limit > 0 && limit);
}

function success({ done = 0, cancelled = 0, ...others }, since) {
  const judged = done + sum(Object.values(others));
  const names = { needs_input: "stopped for input", cancelled: "cancelled, not counted" };
  const filters = (status) => ({ status, flow: "tasks", since });
  const rest = Object.entries({ ...others, cancelled }).filter(([, number]) => number)
    .map(([status, number]) => [`${exact(number)} ${names[status] ?? spaced(status)}`, filters(status)]);
  return tile("success", "Success", filters("done"), percent(done, judged),
    `${exact(done)} of ${count(judged, "ended run")} done`, links(rest));
}

function agreement({ agreed, standing, reviews }, since) {
  const lines = reviews
    ? [`${exact(agreed)} of ${count(standing, "finding")} agreed`, `in ${count(reviews, "recent review")} by several lanes`]
    : ["no review by several lanes"];
  return tile("agreement", "Agreement", { flow: "review", since }, percent(agreed, standing), ...lines);
}

function offClaude({ off_claude, lanes }, since) {
  const all = sum(lanes.map(({ tokens }) => tokens.input + tokens.output));
  const share = `${percent(off_claude, all)} of ${short(all)} job tokens`;
  const used = lanes.filter(({ jobs }) => jobs).map(({ lane: name }) => [name, { lane: name, since }]);
  return tile("off-claude", "Tokens kept off Claude", { since }, short(off_claude),
    all ? share : "no job has reported any", used.length > 0 && ["by lane: ", links(used)]);
}

export function tokens({ chart, lanes }) {
  const rows = lanes.filter(({ jobs }) => jobs)
    .map(({ lane: name, jobs, tokens }) => [lane(name), ...[jobs, tokens.input, tokens.output].map(exact)]);
  return h("section.card", { id: "tokens" },
    h("div.head", {}, h("h2", {}, "Tokens by lane"),
      note(`as the CLIs reported them, per ${count(chart.step / 3600, "hour")}`)),
    rows.length ? [bars(chart), table(["Lane", "Jobs", "Tokens in", "Tokens out"], rows)] : note("No job in this period."));
}

/** The table of `tfx stats`. */
export function results(models) {
  const heads = ["Lane and model", "Runs", "Proven", "First try", "Undone", "Median time", "Per proven task"];
  const cells = (row) => [
    [lane(row.lane), " ", row.model || "default"],
    ...[row.runs, row.proven, row.proven_first_try, row.undone].map(exact),
    duration(row.median_seconds),
    row.price ?? (row.proven ? "unknown" : "–"),
  ];
  return h("section.card", { id: "results" },
    models.length ? table(heads, models.map(cells)) : note("No worker has changed files here yet."),
    note("Dollars are list prices, which a subscription does not charge. They include the model's failed runs."));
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
