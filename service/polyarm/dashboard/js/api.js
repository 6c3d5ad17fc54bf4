// The public API, as the dashboard uses it. Paths are relative, so it also works under a proxy's prefix.

import { parseExactly } from "./json.js";

const KEY_ITEM = "polyarm-key";
const TIMEOUT_MS = 15_000;
const LONGEST_PAGE = 1_000;

export const serviceUrl = new URL(".", location.href).href.replace(/\/$/, "");

/** The API key lasts as long as the tab. */
export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (value) => sessionStorage.setItem(KEY_ITEM, value),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

export class ApiError extends Error {
  /** @param {{status?: number, code: string, detail?: string}} problem */
  constructor({ status, code, detail }) {
    super(detail);
    this.code = code;
    /** A refusal changed nothing. After any other failure, the request may have been applied. */
    this.isRefusal = status >= 400 && status < 500;
  }
}

async function call(method, path, body, parse = JSON.parse) {
  const headers = key.get() ? { Authorization: `Bearer ${key.get()}` } : {};
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  let problem = { code: "unreachable", detail: "The service cannot be reached." };
  try {
    const response = await fetch(path, options);
    const text = await response.text();
    if (response.ok) return response.status === 204 ? null : parse(text);
    if (response.headers.get("Content-Type")?.includes("problem+json")) problem = JSON.parse(text);
  } catch {
    // A refused connection, a timeout and a reply that was cut short all mean the same here.
  }
  throw new ApiError(problem);
}

function get(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return call("GET", given.size ? `${path}?${given}` : path);
}

/** Parse an experiment, keeping the numbers in its payloads and features exactly as they were written. */
function parseExperiment(text) {
  const experiment = JSON.parse(text);
  parseExactly(text).arms.forEach(({ payload, features }, index) =>
    Object.assign(experiment.arms[index], { payload, features }),
  );
  return experiment;
}

const pathOf = (id) => `experiments/${encodeURIComponent(id)}`;
const armPath = (name) => `/arms/${encodeURIComponent(name)}`;

/** Edit an experiment, on condition that it is still at the revision that was read. */
const edit = (method, { id, revision }, path, body) =>
  call(method, `${pathOf(id)}${path}?if_revision=${revision}`, body);

export const api = {
  access: () => get("access"),
  list: (query) => get("experiments", query),
  gains: (query) => get("gains", query),
  notices: (query) => get("notices", query),
  breakdown: (id, query) => get(`${pathOf(id)}/breakdown`, query),
  experiment: (id) => call("GET", pathOf(id), undefined, parseExperiment),
  report: (id, versus) => get(`${pathOf(id)}/report`, { versus }),
  timeline: (id) => get(`${pathOf(id)}/timeline`),
  revisions: (id, query) => get(`${pathOf(id)}/revisions`, query),
  preview: (id, context) => call("POST", `${pathOf(id)}/preview`, { context }),
  checkpoint: (id) => get(`${pathOf(id)}/checkpoint`),
  exclusions: (id) => get(`${pathOf(id)}/exclusions`),

  /** The revisions after the number `older`, up to the number `newer`, newest first. */
  async revisionsBetween(id, older, newer) {
    if (newer <= older) return [];
    const page = await api.revisions(id, { after: newer + 1, limit: Math.min(newer - older, LONGEST_PAGE) });
    return page.revisions;
  },

  tryCreating: (experiment) => call("PUT", `${pathOf(experiment.id)}?dry_run=true&if_revision=0`, experiment),
  create: (experiment) => call("POST", "experiments", experiment),
  change: (experiment, change) => edit("PATCH", experiment, "", change),
  delete: (experiment) => edit("DELETE", experiment, ""),
  addArm: (experiment, arm) => edit("POST", experiment, "/arms", arm),
  changeArm: (experiment, name, change) => edit("PATCH", experiment, armPath(name), change),
  deleteArm: (experiment, name) => edit("DELETE", experiment, armPath(name)),
  tryExcluding: (id, exclusion) => call("POST", `${pathOf(id)}/exclusions?dry_run=true`, exclusion),
  exclude: (experiment, exclusion) => edit("POST", experiment, "/exclusions", exclusion),
  undoExclusion: (experiment, number) => edit("DELETE", experiment, `/exclusions/${number}`),

  /** Make a link to download the log. A link cannot carry the key, so it has a ticket, valid for a minute. */
  async logLink(id, format) {
    const path = `${pathOf(id)}/decisions.${format}`;
    const { ticket } = await call("POST", "tickets", { path: `/${path}` });
    return `${path}?${new URLSearchParams({ ticket })}`;
  },
};
