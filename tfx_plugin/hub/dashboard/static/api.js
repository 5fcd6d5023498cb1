// Calls to the hub's API. A failure is an Error with a `fix`, like those of the command line.

const failure = ({ message, fix }) => Object.assign(new Error(message), { fix });

export async function api(path, method = "GET") {
  const headers = { Authorization: `Bearer ${localStorage.getItem("tfx-key")}` };
  const response = await fetch(`/dashboard/api/${path}`, { method, headers }).catch(() => {
    const fix = "Your runs go on without it. Run `tfx hub start`, then `tfx hub open`.";
    throw failure({ message: "The hub does not answer.", fix });
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw failure({ message: "This tab is signed out.", fix: "Run `tfx hub open`." });
  const { error } = await response.json().catch(() => ({}));
  throw failure(error ?? { message: `The hub answered ${response.status}.`, fix: "Look at `tfx hub status`." });
}
