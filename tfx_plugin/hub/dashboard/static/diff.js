// The files that a run has changed, each of which leads to its patch.

import { address } from "./address.js";
import { h } from "./dom.js";
import { count, dotted, exact, isLive, note, words } from "./format.js";

const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

export function diff({ run, part: { files, total }, route: { chosen } }) {
  const shown = files.filter(({ text }) => text !== null);
  const entry = (file, place) => [
    file.branch !== (files[place - 1]?.branch ?? "") && h("h4", {}, `Not landed, but kept on ${file.branch}`),
    fileLink(file, file.name === chosen.file && file.branch === (chosen.branch ?? "")),
  ];
  return [
    h("div.head", {},
      note(total ? `${count(total, "file")} changed` : nothing(run), isLive(run) && ", as of the last refresh"),
      isLive(run) && h("button", {}, "Refresh")),
    total > 0 && h("div.files", {}, files.map(entry)),
    total > files.length && note(words(`These are the first ${exact(files.length)}; \`tfx diff ${run.id}\` has all.`)),
    shown.map((file) => patch(run, file)),
    !chosen.file && shown.length < files.length &&
      note(`Not shown here, for size: ${count(files.length - shown.length, "file")}. Select one in the list to read it.`),
  ];
}

const nothing = (run) =>
  run.followers.some(({ flow }) => flow === "merge") ? "Its work is in the diff of its merge" : "No file changed";

function fileLink({ name, branch, added, removed }, isChosen) {
  const href = address(isChosen ? { file: "", branch: "" } : { file: name, branch });
  return h("a", { href, "aria-current": isChosen && "true" }, h("span", {}, name),
    added > 0 && h("span", { "data-tone": "good" }, `+${added}`),
    removed > 0 && h("span", { "data-tone": "bad" }, `−${removed}`));
}

function patch(run, { name, branch, text, cut, why_not_shown }) {
  const lines = text.replace(/\n$/, "").split("\n");
  const start = lines.findIndex((line) => line.startsWith("@@"));
  const [header, body] = start < 0 ? [lines, []] : [lines.slice(0, start), lines.slice(start)];
  const remarks = header.filter((line) => /^(new|old|deleted) |^(Binary files|GIT binary patch)/.test(line));
  return [
    h("section.patch", {},
      h("div.head", {}, h("code", {}, name), note(dotted(branch, ...remarks, why_not_shown && `not shown: ${why_not_shown}`))),
      h("pre", {}, body.map((line) => h("span", { class: KINDS[line[0]] }, `${line}\n`)))),
    cut && note(words(`This is only the start; \`tfx diff ${run.id}\` shows all of it.`)),
  ];
}
