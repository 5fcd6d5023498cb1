// What is fetched for each view. `before` is the last result, or empty when the user has asked for something.

import { address, query } from "./address.js";
import { api } from "./api.js";
import { isLive } from "./format.js";
import { tabOf } from "./run.js";

export async function load(route, before) {
  const [choices, content] = await Promise.all([api("choices"), VIEWS[route.view](route, before)]);
  return { route, choices, ...content };
}

const VIEWS = {
  findings: async ({ chosen: { repo } }) => ({ groups: await api(`findings${query({ repo })}`) }),
  // This reads every run, which is too much for each poll.
  results: async ({ chosen: { repo } }, before) => ({ models: before.models ?? (await api(`results${query({ repo })}`)) }),
  runs,
};

async function runs(route, before) {
  const { q, repo, status, lane, flow, page, day, since } = route.chosen;
  const days = [1, 30].find((length) => String(length) === route.chosen.days) ?? 7;
  const [list, figures, detail] = await Promise.all([
    api(`runs${query({ q, repo, status, lane, flow, page, ...(day ? bounds(day) : { since }) })}`).catch(refusal),
    api(`figures?days=${days}`),
    route.id && oneRun(route, before).catch((error) => ({ missing: refusal(error) })),
  ]);
  return { list, figures, days, ...detail };
}

/** An error that belongs to one part of the page. */
function refusal(error) {
  if (error.isCutOff) throw error;
  return error;
}

/** The start and end of a day in the browser's time zone. */
function bounds(day) {
  const start = new Date(`${day}T00:00`);
  const end = new Date(start.getFullYear(), start.getMonth(), start.getDate() + 1);
  return { since: String(Math.max(0, start / 1000)), until: String(Math.max(0, end / 1000)) };
}

async function oneRun({ id, tab: asked, chosen: { file, branch } }, before) {
  const run = await api(`runs/${encodeURIComponent(id)}`);
  const tab = tabOf(run, asked);
  // A run that was opened while running stays on its log, where the user may be reading.
  if (!asked && location.hash === address({}, `runs/${id}`)) history.replaceState(null, "", address({}, `runs/${id}/${tab}`));
  if (!["log", "diff", "check"].includes(tab)) return { run, tab };
  // A diff of a live run takes a snapshot of the tree, which is too much for each poll.
  const state = (each) => each && `${each.id} ${each.status} ${each.branches.length}`;
  const isSame = state(before.run) === state(run) && before.tab === tab;
  if (isSame && (tab === "diff" || !isLive(run))) return { run, tab, part: before.part };
  return { run, tab, part: await api(`runs/${run.id}/${tab}${query({ file, branch })}`, {}).catch(refusal) };
}
