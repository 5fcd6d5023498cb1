// The address holds all that the user has chosen: `#/VIEW/RUN/TAB?q=…&status=…`.

export const FILTERS = ["q", "repo", "status", "lane", "day", "flow", "since"];

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [view, id, tab] = path.split("/");
  const isKnown = ["findings", "results"].includes(view);
  const chosen = Object.fromEntries(new URLSearchParams(query));
  return isKnown ? { path: view, view, chosen } : { path: path || "runs", view: "runs", id, tab, chosen };
}

/** Empty values are left out. */
export function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return text && `?${text}`;
}

/** The present address, with some choices changed. */
export const address = (changes, path = here().path) => `#/${path}${query({ ...here().chosen, ...changes })}`;

/** Another view, run or tab, under the same filters. */
export const to = (path) => address({ file: "", branch: "" }, path);

/** The list of runs, under no filters but these. */
export const only = (filters) => `#/runs${query({ days: here().chosen.days, ...filters })}`;
