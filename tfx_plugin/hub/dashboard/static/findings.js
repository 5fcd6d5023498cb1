// Findings grouped by how far the reviewers agree, each with buttons to accept, dismiss or reopen it.

import { actionButton } from "./actions.js";
import { to } from "./address.js";
import { h } from "./dom.js";
import { dotted, lane, note, pill, repoName, spaced, words } from "./format.js";

const MEANINGS = {
  unanimous: "every vendor that reviewed raised these",
  agreed: "more than one vendor supports these",
  disputed: "only one vendor supports these",
  reproduced: "a failing test shows these",
  one_reviewer: "no other vendor has reviewed this code",
  unfounded: "the code that these quote is not there",
  dismissed: "later reviews keep these dismissed",
  fixed: "closed by a passing test, a later review, or you",
};
const VERBS = { open: "reopen", accepted: "accept", dismissed: "dismiss" };

export function findingsPage(groups, choices) {
  if (groups.length) return findingGroups(groups, choices);
  return h("section.card.empty", {}, h("h2", {}, "No findings yet"),
    note("What reviews find is kept here for each repository, until it is fixed or you dismiss it."),
    h("code", {}, "tfx review --deep"));
}

export function findingGroups(groups, choices) {
  return groups.map(({ name, total, cards }) =>
    h("section.group", { id: `group-${name}` },
      h("div.head", {}, h("h3", {}, spaced(name), h("span.count", {}, total)), note(MEANINGS[name])),
      cards.map((found) => card(found, choices)),
      total > cards.length &&
        note(words(`These are the ${cards.length} most severe; \`tfx findings list --all\` has the rest.`))));
}

function card(found, choices) {
  const { finding, root, place, run, state } = found;
  const where = [finding.file, finding.line].filter(Boolean).join(":");
  const isOwnWording = ({ title, body }) => title && (title !== finding.title || body !== finding.body);
  return h("article.finding", { id: `finding-${place}-${finding.id}`, "data-state": state },
    h("div.head", {}, pill(finding.severity), h("h4", {}, finding.title), h("code.note", {}, finding.id)),
    finding.body && h("p.body", {}, finding.body),
    finding.quote && h("pre", {}, finding.quote),
    finding.sources.filter(isOwnWording).map(wording),
    finding.reproduction && reproduction(finding.reproduction),
    finding.notes.map((text) => note(words(text))),
    h("div.foot", {},
      h("a", { href: to(`runs/${run}`), title: `The review that first raised it, in ${root}` }, repoName(choices, root)),
      where && h("code", {}, where),
      [...new Set(finding.sources.map(({ reviewer }) => reviewer))].map(lane),
      state && rulings(found)));
}

function wording({ reviewer, title, body }) {
  return h("div.wording", {}, h("p", {}, lane(reviewer), " wrote: ", h("b", {}, title)), body && h("p.body", {}, body));
}

function reproduction({ reproduced, reason, lane: writer, files, tests, output, fails_on_base }) {
  if (!reproduced) return note(dotted("No test reproduces it", reason));
  return h("div.reproduction", {},
    h("p.summary", {}, pill("reproduced"),
      dotted(tests.join(", "), writer && `written by ${writer}`, fails_on_base && "fails before the change too")),
    Object.entries(files).map(([path, text]) => [h("code", {}, path), h("pre", { tabindex: 0 }, text)]),
    output && h("pre", { tabindex: 0 }, output));
}

function rulings({ finding, place, state }) {
  const post = (result) => `findings/${place}/${finding.id}/${VERBS[result]}`;
  const button = (result, label) => actionButton(label, post(result), {
    id: `${VERBS[result]}-${place}-${finding.id}`,
    isDisabled: state === result,
    done: `Finding ${finding.id} is ${result}.`,
    back: state in VERBS && post(state),
  });
  return h("span.answers", {},
    state !== "open" && button("open", "Reopen"),
    state !== "fixed" && [
      button("accepted", state === "accepted" ? "Accepted" : "Accept"),
      button("dismissed", state === "dismissed" ? "Dismissed" : "Dismiss"),
    ]);
}
