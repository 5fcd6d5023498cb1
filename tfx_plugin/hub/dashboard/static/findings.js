// Findings grouped by how far the reviewers agree, each with buttons to accept or dismiss it.

import { h } from "./dom.js";
import { folder, lane, note, pill } from "./format.js";

const MEANINGS = {
  unanimous: "every vendor that reviewed raised these",
  agreed: "more than one vendor supports these",
  disputed: "only one vendor supports these",
  unfounded: "the code that these quote is not there",
  dismissed: "later reviews keep these dismissed",
  fixed: "closed by a later review, or by you",
};

export function findingsPage(groups, pending) {
  if (groups.length) return h("section.findings", {}, h("h1", {}, "Findings"), findingGroups(groups, pending));
  return h("section.card.empty", {}, h("h1", {}, "No findings yet"),
    note("What reviews find is kept here for each repository, until it is fixed or you dismiss it."),
    h("code", {}, "tfx review --deep"));
}

export function findingGroups(groups, pending) {
  return groups.map(({ name, total, cards }) =>
    h("section.group", { id: `group-${name}` },
      h("div.head", {}, h("h3", {}, name, h("span.count", {}, total)), note(MEANINGS[name])),
      cards.map((found) => card(found, pending)),
      total > cards.length && note(`These are the ${cards.length} most severe; tfx findings list --all has the rest.`)));
}

function card({ finding, root, place, run, state }, pending) {
  const id = `${place}-${finding.id}`;
  const answer = (verb, result, before, after) => {
    const post = `findings/${place}/${finding.id}/${verb}`;
    const isDisabled = state === result || pending.has(post);
    return h("button", { id: `${verb}-${id}`, "data-post": post, "aria-disabled": isDisabled && "true" },
      state === result ? after : before);
  };
  const where = [finding.file, finding.line].filter(Boolean).join(":");
  return h("article.finding", { id: `finding-${id}`, "data-state": state },
    h("div.head", {}, pill(finding.severity), h("h4", {}, finding.title)),
    finding.body && h("p.body", {}, finding.body),
    finding.quote && h("pre", {}, finding.quote),
    finding.notes.map((text) => note(text)),
    h("div.foot", {},
      h("a", { href: `#/runs/${run}`, title: `The review that first raised it, in ${root}` }, folder(root)),
      where && h("code", {}, where),
      [...new Set(finding.sources.map(({ reviewer }) => reviewer))].map(lane),
      state && state !== "fixed" &&
        h("span.answers", {},
          answer("accept", "accepted", "Accept", "Accepted"),
          answer("dismiss", "dismissed", "Dismiss", "Dismissed"))));
}
