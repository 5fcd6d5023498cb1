// Buttons that change something, and the message that says what came of it.

import { here, to } from "./address.js";
import { api } from "./api.js";
import { h } from "./dom.js";
import { errorBox } from "./format.js";

const pending = new Set();
let outcome = null;

/**
 * `confirmation` is asked first, and `box` is the id of the text to send.
 * Afterwards `done` is shown, with a button that posts `back`.
 */
export function actionButton(label, post, { id, kind, isDisabled, confirmation, box, done, back } = {}) {
  const data = { post, confirmation, box, done, back };
  return h(kind ? `button.${kind}` : "button", {
    id,
    "aria-disabled": (isDisabled || pending.has(post)) && "true",
    ...Object.fromEntries(Object.entries(data).map(([name, value]) => [`data-${name}`, value])),
  }, label);
}

export async function act(button, showPending) {
  const { post, confirmation, box, done, back } = button.dataset;
  if (pending.has(post) || (confirmation && !confirm(confirmation))) return;
  const [label, openRun] = [button.textContent, here().id];
  pending.add(post);
  outcome = null;
  showPending();
  try {
    const { run, notices = [] } = await api(post, { method: "POST", body: document.getElementById(box)?.value });
    if (run && run !== openRun && here().id === openRun) history.pushState(null, "", to(`runs/${run}`));
    outcome = done && { tone: "calm", message: done, fix: notices.join("\n"), back };
  } catch (error) {
    // Why it was cut off is shown for as long as that is true.
    const unsent = { message: `The hub did not confirm “${label}”.`, fix: "Try again when the page is live." };
    outcome = { tone: "bad", ...(error.isCutOff ? unsent : { message: error.message, fix: error.fix }) };
  }
  pending.delete(post);
}

export function forgetOutcome() {
  outcome = null;
}

export function actionAlert() {
  return outcome && h("div.alert", { id: "outcome", "data-tone": outcome.tone },
    errorBox(outcome, outcome.tone),
    outcome.back && actionButton("Take back", outcome.back),
    h("button", { "aria-label": "Hide this message" }, "×"));
}
