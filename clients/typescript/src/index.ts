/** Polyarm's client for Node and browsers. Bodies and replies have the HTTP API's field names. */

export type Key = string | number;
export type Context = Record<
  string,
  string | number | boolean | readonly string[] | readonly number[] | null | undefined
>;

export interface Options {
  /** A secret key, for servers. */
  apiKey?: string | undefined;
  /** A key that anyone may see, for pages. */
  publicKey?: string | undefined;
  /** Milliseconds for a `select` or a `rank`, retries included. 1,000 by default. */
  selectTimeout?: number | undefined;
  /** Milliseconds for any other call. 10,000 by default. */
  timeout?: number | undefined;
}

export interface Visit {
  /** The same key, such as a user's id, gets the same decision back. */
  key?: Key | null | undefined;
  /** The arms that this one choice may take. */
  eligible?: readonly string[] | undefined;
  /** What is known about the visitor. */
  context?: Context | undefined;
}

/** What a reward is for. A `Decision` will do. */
export interface Target {
  /** Null, as a fallback has it, names nothing. */
  decision_id?: string | null | undefined;
  key?: Key | undefined;
  arm?: string | undefined;
  /** A decision's reward is the sum of its events, and each, such as an order's id, counts once. */
  event?: Key | undefined;
  replace?: boolean | undefined;
}

export interface Decision<Payload = unknown> {
  /** Null in a fallback. */
  decision_id: string | null;
  arm: string;
  payload: Payload | null;
  /** Null in a fallback, and with a public key. */
  probability: number | null;
  repeated: boolean;
}

export interface RankedDecision<Payload = unknown> extends Decision<Payload> {
  /** From 1. */
  position: number;
}

/** A public key gets none of the numbers. */
export interface Receipt {
  decision_id: string;
  arm: string;
  duplicate: boolean;
  n?: number;
  q?: number;
  estimate?: number;
  total?: number;
}

interface TimeoutOption {
  /** Milliseconds for this call, retries included. */
  timeout?: number | undefined;
}

interface MissingOption {
  /** Give null if the decision is not found, as for a visitor who never had one. */
  missingOk?: boolean | undefined;
}

interface FallbackOptions<Fallback> {
  /** What to return if the service gives no answer in time. */
  fallback?: Fallback | undefined;
  /** Also return the fallback if `eligible` leaves no arm to choose. */
  noArmOk?: boolean | undefined;
}

export class PolyarmError extends Error {
  override name = "PolyarmError";
}

/** The service refused. `code` is stable, and `detail` says what to change. */
export class ApiError extends PolyarmError {
  override name = "ApiError";

  constructor(
    readonly status: number,
    readonly code: string,
    readonly detail: string,
  ) {
    super(`${detail} (${status} ${code})`);
  }
}

/** The service gave no answer in time. The message says if the request may have been applied. */
export class UnreachableError extends PolyarmError {
  override name = "UnreachableError";
}

const FIRST_PAUSE = 20;
const LONGEST_PAUSE = 1000;
const RATE_LIMITED = 429;
const UNAVAILABLE = [RATE_LIMITED, 502, 503, 504];
// Node's codes for a connection that was never made. A browser does not tell.
const NEVER_SENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
// What a missing id turns into. The service reads it as no key.
const PLACEHOLDER = /^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/;

export class Client {
  readonly #url: string;
  readonly #query: string;
  readonly #headers: Record<string, string>;
  readonly #selectTimeout: number;
  readonly #timeout: number;

  /** The URL may end in a path prefix. In a page, it may be a path alone. */
  constructor(url: string, { apiKey, publicKey, selectTimeout = 1000, timeout = 10_000 }: Options = {}) {
    // Checked here because fetch's own error would quote the URL or the key, and both may hold a secret.
    const address = absolute(url);
    if (!/^https?:\/\/[^/@]+\/[^?#]*$/.test(address)) {
      throw new PolyarmError(
        "the service's URL must look like http://127.0.0.1:8000, with no password or query",
      );
    }
    if (apiKey && !/^\s*[ -~]+\s*$/.test(apiKey)) {
      throw new PolyarmError("the API key must be one line of ASCII text");
    }
    this.#url = address.replace(/\/+$/, "");
    // The public key goes in the query, since a custom header would make a browser send a preflight.
    this.#query = publicKey ? `?public_key=${encodeURIComponent(publicKey)}` : "";
    this.#headers = apiKey
      ? { authorization: `Bearer ${apiKey.trim()}`, "content-type": "application/json" }
      : {};
    this.#selectTimeout = selectTimeout;
    this.#timeout = timeout;
  }

  /** Choose an arm. If the service gives no answer in time, the `fallback` arm is returned. */
  async select<Payload = unknown>(
    experiment: string,
    { fallback, noArmOk, ...visit }: Visit & TimeoutOption & FallbackOptions<string> = {},
  ): Promise<Decision<Payload>> {
    try {
      return withoutOwnRepeat(
        visit,
        await this.#choose<Decision<Payload>>(experiment, "select", visit, "arm"),
      );
    } catch (error) {
      return fallbackDecision(fallbackOrThrow(experiment, { fallback, noArmOk }, error));
    }
  }

  /** Choose `count` different arms, best first. The `fallback` is a list of arms. */
  async rank<Payload = unknown>(
    experiment: string,
    count: number,
    { fallback, noArmOk, ...visit }: Visit & TimeoutOption & FallbackOptions<readonly string[]> = {},
  ): Promise<RankedDecision<Payload>[]> {
    try {
      type Ranking = { decisions: RankedDecision<Payload>[] };
      const ranking = await this.#choose<Ranking>(experiment, "rank", { ...visit, count }, "decisions");
      return ranking.decisions.map((decision) => withoutOwnRepeat(visit, decision));
    } catch (error) {
      const arms = fallbackOrThrow(experiment, { fallback, noArmOk }, error).slice(0, count);
      return arms.map((arm, index) => ({ ...fallbackDecision<Payload>(arm), position: index + 1 }));
    }
  }

  /** Report what happened. It is sent even as the page closes. For a fallback it does nothing, and gives null. */
  async reward(
    experiment: string,
    value: number | boolean,
    target: Target & TimeoutOption & MissingOption,
  ): Promise<Receipt | null> {
    // The rest of a Decision says nothing about the reward.
    const { arm, payload, probability, repeated, position, timeout, missingOk, ...fields } =
      target as typeof target & Partial<RankedDecision>;
    if (fields.decision_id === null && fields.key === undefined) return null;
    const body = { ...fields, arm: fields.decision_id ? undefined : arm, reward: value };
    const countsOnce = (fields.decision_id ?? fields.event ?? null) !== null;
    const request = { body, idempotent: countsOnce, timeout, keepalive: true };
    return this.#post<Receipt>(`${pathOf(experiment)}/reward`, "duplicate", request).catch((error) => {
      if (missingOk && error.code === "decision_not_found") return null;
      throw error;
    });
  }

  /** Make two keys one visitor, in every experiment. Gives the number of the visitor's decisions. */
  async alias(key: Key, otherKey: Key, { timeout }: TimeoutOption = {}): Promise<number> {
    const request = { body: { key, as: otherKey }, idempotent: true, timeout };
    return (await this.#post<{ decisions: number }>("/alias", "decisions", request)).decisions;
  }

  #choose<Reply>(
    experiment: string,
    action: string,
    visit: Visit & TimeoutOption & { count?: number },
    expectedField: keyof Reply,
  ) {
    const { timeout = this.#selectTimeout, ...body } = visit;
    // Without a key a retry would make a second decision, so make one up unless the caller gave one.
    body.key ??= `request-${randomText()}${randomText()}`;
    const idempotent = !PLACEHOLDER.test(String(body.key));
    return this.#post<Reply>(`${pathOf(experiment)}/${action}`, expectedField, { body, idempotent, timeout });
  }

  /**
   * Send a request, with retries. A reply without `expectedField` is not Polyarm's. Once the request may have
   * arrived, it is retried only if it is `idempotent`: applying it twice does no harm.
   */
  async #post<Reply>(
    path: string,
    expectedField: keyof Reply,
    request: TimeoutOption & { body: object; idempotent: boolean; keepalive?: boolean },
  ): Promise<Reply> {
    const { idempotent, timeout = this.#timeout, keepalive = false } = request;
    const url = this.#url + path + this.#query;
    const init = { method: "POST", headers: this.#headers, body: JSON.stringify(request.body), keepalive };
    const deadline = performance.now() + timeout;
    let reason = `no answer within ${timeout} ms`;
    let sent = false;

    for (let backoff = FIRST_PAUSE; ; backoff = Math.min(2 * backoff, LONGEST_PAUSE)) {
      const outcome = await attempt(url, init, deadline - performance.now());
      if ("status" in outcome) {
        const { status, reply } = outcome;
        if (status === 200 && expectedField in reply) return reply as Reply;
        const { code = "unexpected_reply", detail = "the reply is not one of Polyarm's" } = reply;
        const refusal = new ApiError(status, code, detail);
        if (!UNAVAILABLE.includes(status)) throw refusal;
        reason = refusal.message;
        sent ||= status !== RATE_LIMITED;
      } else {
        // A timeout keeps the earlier reason, since the last attempt may have had next to no time.
        reason = outcome.failure ?? reason;
        sent ||= !NEVER_SENT.test(outcome.failure ?? "");
      }
      const pause = (backoff * (1 + Math.random())) / 2;
      if ((sent && !idempotent) || !(performance.now() + pause < deadline)) break;
      await new Promise((resume) => setTimeout(resume, pause));
    }
    const warning = sent ? "; the request may have been applied" : "";
    throw new UnreachableError(`cannot reach the service at ${this.#url}: ${reason}${warning}`);
  }
}

/** Send once. Give the whole reply, or else what went wrong, which is null if time simply ran out. */
async function attempt(
  url: string,
  init: RequestInit,
  timeout: number,
): Promise<{ status: number; reply: { code?: string; detail?: string } } | { failure: string | null }> {
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), Math.min(timeout, 2 ** 31 - 1)); // a longer one fires at once
  try {
    const response = await fetch(url, { ...init, signal: stop.signal });
    return { status: response.status, reply: parsed(await response.text()) };
  } catch (error) {
    const { message, cause } = error as { message: string; cause?: { code?: string } };
    return { failure: stop.signal.aborted ? null : (cause?.code ?? message) };
  } finally {
    clearTimeout(timer);
  }
}

/** Resolve a URL, or a path within a page. Give empty text if it is neither. */
function absolute(url: string): string {
  try {
    return new URL(url, url.startsWith("/") ? location.href : undefined).href;
  } catch {
    return "";
  }
}

function parsed(text: string): object {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

function pathOf(experiment: string): string {
  // Escaping is not enough: the service decodes %2F before it routes.
  if (!/^[A-Za-z0-9][\w.-]*$/.test(experiment)) {
    throw new ApiError(404, "experiment_not_found", `"${experiment}" is not an experiment's id`);
  }
  return `/experiments/${experiment}`;
}

function randomText(): string {
  return Math.random().toString(36).slice(2);
}

/** Clear `repeated` if the caller gave no key, since only a retry under a made-up key can have set it. */
function withoutOwnRepeat<Chosen extends Decision>(visit: Visit, decision: Chosen): Chosen {
  return (visit.key ?? null) === null ? { ...decision, repeated: false } : decision;
}

/** Warn and give the fallback if it applies. Otherwise throw, so that it cannot hide a wrong id or key. */
function fallbackOrThrow<Arms>(
  experiment: string,
  { fallback, noArmOk }: FallbackOptions<Arms>,
  error: unknown,
): Arms {
  const noArm = noArmOk && error instanceof ApiError && error.code === "no_eligible_arm";
  if (fallback === undefined || !(noArm || error instanceof UnreachableError)) throw error;
  console.warn(`Polyarm: "${experiment}" falls back to "${fallback}": ${error.message}`);
  return fallback;
}

function fallbackDecision<Payload>(arm: string): Decision<Payload> {
  return { decision_id: null, arm, payload: null, probability: null, repeated: false };
}
