// A run's jobs, each as a bar within the time that the run was at work.

import { h } from "./dom.js";
import { colour, count, dotted, duration, lane, note, pill, short } from "./format.js";

export function timeline(run) {
  const limit = run.concurrency && `adaptive limit: ${run.concurrency} of ${count(run.workers.length, "worker")}`;
  return h("section.timeline", {},
    h("div.head", {}, h("h3", {}, "Timeline"), note(dotted(count(run.jobs.length, "job"), limit))),
    h("ol", {}, run.jobs.map((job) => row(run, job)), run.workers.filter(({ started }) => !started).map(waiting)));
}

function row(run, job) {
  const share = (seconds) => `${Math.min(100, (100 * seconds) / Math.max(run.seconds, 0.01))}%`;
  const style = `margin-left: ${share(job.offset)}; width: ${share(job.seconds)};`;
  const facts = dotted(
    duration(job.seconds),
    `${job.model} ${job.effort ?? ""}`.trim(),
    job.machine && `on ${job.machine}`,
    job.tokens.input && `${short(job.tokens.input)} in, ${short(job.tokens.output)} out`,
    job.error?.message,
  );
  return h("li", { id: `job-${job.id}`, style: colour(job.lane) },
    h("div.who", {}, h("b", {}, dotted(job.worker !== job.lane && job.worker, job.role)), lane(job.lane)),
    h("div.when", {}, h("div.track", {}, h("i", { style })), note(facts)),
    pill(job.outcome ?? "running"));
}

function waiting({ name, role, status }) {
  const who = h("div.who", {}, h("b", {}, dotted(name, role)));
  return h("li", {}, who, h("p.note.when", {}, "not started"), pill(status));
}
