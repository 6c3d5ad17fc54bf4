// The public API, as the dashboard uses it. Paths are relative, so it also works under a proxy's prefix.

const KEY_ITEM = "polyarm-key";
const TIMEOUT_MS = 15_000;

export const serviceUrl = new URL(".", location.href).href.replace(/\/$/, "");

/** The API key lasts as long as the tab. */
export const key = {
  get: () => sessionStorage.getItem(KEY_ITEM),
  set: (value) => sessionStorage.setItem(KEY_ITEM, value),
  forget: () => sessionStorage.removeItem(KEY_ITEM),
};

export class ApiError extends Error {
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

/** JSON.parse, except that a payload's long integers keep every digit. */
export function parseJson(text) {
  const isTooLong = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return JSON.parse(text, (_, value, context) =>
    context && isTooLong(value) ? JSON.rawJSON(context.source) : value,
  );
}

async function send(path, options, read) {
  const headers = key.get() ? { Authorization: `Bearer ${key.get()}` } : {};
  let problem = { code: "unreachable", detail: "The service cannot be reached." };
  try {
    const response = await fetch(path, { ...options, headers });
    if (response.ok) return await read(response);
    if (response.headers.get("Content-Type")?.includes("problem+json")) problem = await response.json();
  } catch {
    // A refused connection, a timeout and a reply that was cut short all mean the same here.
  }
  throw new ApiError(problem);
}

function call(method, path, body) {
  const options = { method, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  return send(path, options, async (response) => parseJson(await response.text()));
}

const pathOf = (id) => `experiments/${encodeURIComponent(id)}`;

export const api = {
  access: () => call("GET", "access"),
  list: (query) => call("GET", `experiments?${new URLSearchParams(query)}`),
  create: (experiment) => call("POST", "experiments", experiment),
  experiment: (id) => call("GET", pathOf(id)),
  report: (id) => call("GET", `${pathOf(id)}/report`),
  timeline: (id) => call("GET", `${pathOf(id)}/timeline`),
  pin: (id, arm) => call("PATCH", pathOf(id), { pinned_arm: arm }),
  addArm: (id, arm) => call("POST", `${pathOf(id)}/arms`, arm),
  setActive: (id, arm, active) => call("PATCH", `${pathOf(id)}/arms/${encodeURIComponent(arm)}`, { active }),
  log: (id, format) => send(`${pathOf(id)}/decisions.${format}`, {}, (response) => response.blob()),
};
