// Calls to the hub's API. A failure is an Error with a `fix`, like those of the command line.

const POLL_TIMEOUT_MS = 30_000;
const NO_ANSWER = {
  message: "The hub does not answer, so this page is out of date.",
  fix: "Your runs go on without it. Run `tfx hub start`, then `tfx hub open`.",
  isCutOff: true,
};
const SIGNED_OUT = { message: "This tab is signed out.", fix: "Run `tfx hub open`.", isCutOff: true };

const failure = (fields) => Object.assign(new Error(), fields);

/** `options` are those of `fetch`. */
export async function api(path, options = { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) }) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("tfx-key")}` };
  const response = await fetch(`/dashboard/api/${path}`, { ...options, headers }).catch(() => null);
  if (response?.status === 401) throw failure(SIGNED_OUT);
  const body = await response?.json().catch(() => null);
  if (!response || (response.ok && !body)) throw failure(NO_ANSWER);
  if (response.ok) return body;
  throw failure(body?.error ?? { message: `The hub answered ${response.status}.`, fix: "Look at `tfx hub status`." });
}
