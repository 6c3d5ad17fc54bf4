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
  /** How many rewards of `rewardLater` may wait. 100,000 by default. */
  queueSize?: number | undefined;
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
  /** Record the value as this metric of the decision, and not as its reward. */
  metric?: string | undefined;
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
  /** What to return if the service gives no answer in time, and to a search crawler. */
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

/** One select, rank, reward or alias. It is `idempotent` if applying it twice does no harm. */
interface Call {
  path: string;
  body: object;
  /** A reply without this field is not Polyarm's. */
  expectedField: string;
  idempotent: boolean;
  keepalive?: boolean;
}

interface RewardCall extends Call, MissingOption {
  experiment: string;
}

/** A whole reply, or else status 0 and what went wrong, which is left out if time simply ran out. */
interface Outcome {
  status: number;
  reply: { code?: string; detail?: string; results?: { error?: { status: number } }[] };
  failure?: string | undefined;
}

/** Send one request once: a POST if it has a body, and otherwise a GET. */
type Send = (request: Pick<Call, "path"> & Partial<Call>, timeout: number) => Promise<Outcome>;

const FIRST_PAUSE = 20;
const LONGEST_PAUSE = 1000;
const RATE_LIMITED = 429;
const UNAVAILABLE = [0, RATE_LIMITED, 502, 503, 504];
// Node's codes for a connection that was never made. A browser does not tell.
const NEVER_SENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
// What a missing id turns into. The service reads it as no key.
const PLACEHOLDER = /^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/;
// Most crawlers give a URL in their user agent. "bot" alone would also match Cubot's phones.
const CRAWLER = /https?:|[Bb]ot\/\d|[Cc]rawler|[Ss]pider|Google(-|Other)|-Google/;
const FAILURES_IN_A_ROW = 3;
// Probing stops once no call has asked for this long. The next call then finds out for itself.
const PROBE_IDLE = 60_000;
const REMEMBERED_VISITORS = 100_000;
const REMEMBERED_ARMS = 10_000;
// No valid reward is longer, and so many of them fit in the service's 1 MiB, at three bytes a character.
const REWARD_LENGTH = 2000;
const BATCH_ITEMS = 150;

/** This browser's lasting, random key. There is none if site data is blocked, and a select does without. */
export function visitorKey(): string | undefined {
  try {
    localStorage.visitor ??= randomHex();
    return localStorage.visitor;
  } catch {
    return undefined;
  }
}

export class Client {
  readonly #url: string;
  readonly #send: Send;
  readonly #selectTimeout: number;
  readonly #timeout: number;
  readonly #outage: Outage;
  readonly #rewards: RewardQueue;
  readonly #remembered = new RememberedArms();

  /** The URL may end in a path prefix. In a page, it may be a path alone. */
  constructor(
    url: string,
    { apiKey, publicKey, selectTimeout = 1000, timeout = 10_000, queueSize = 100_000 }: Options = {},
  ) {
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
    const query = publicKey ? `?public_key=${encodeURIComponent(publicKey)}` : "";
    const headers = apiKey
      ? { authorization: `Bearer ${apiKey.trim()}`, "content-type": "application/json" }
      : {};
    this.#send = ({ path, body, keepalive = false }, timeout) => {
      const post = body && { method: "POST", body: JSON.stringify(body), keepalive };
      return attempt(this.#url + path + query, { headers, ...post }, timeout);
    };
    this.#selectTimeout = selectTimeout;
    this.#timeout = timeout;
    this.#outage = new Outage(this.#send, selectTimeout);
    this.#rewards = new RewardQueue(this.#send, timeout, queueSize, publicKey ? 1 : BATCH_ITEMS);
  }

  /**
   * Choose an arm. Given a `fallback`, an arm is returned even if the service gives no answer in time: the one
   * that this key last had, or else the pinned one, or else the fallback.
   */
  async select<Payload = unknown>(
    experiment: string,
    { fallback, noArmOk, ...visit }: Visit & TimeoutOption & FallbackOptions<string> = {},
  ): Promise<Decision<Payload>> {
    try {
      const reply = await this.#choose<Decision<Payload>>(experiment, "select", visit, "arm", fallback);
      this.#remembered.note(experiment, visit, reply);
      return withoutOwnRepeat(visit, reply);
    } catch (error) {
      const arm = fallbackOrThrow({ fallback, noArmOk }, error);
      const remembered = error instanceof UnreachableError && this.#remembered.recall(experiment, visit);
      const decision = (remembered || fallbackDecision(arm)) as Decision<Payload>;
      warnOfFallback(experiment, decision.arm, error);
      return decision;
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
      const body = { ...visit, count };
      const ranking = await this.#choose<Ranking>(experiment, "rank", body, "decisions", fallback);
      return ranking.decisions.map((decision) => withoutOwnRepeat(visit, decision));
    } catch (error) {
      const arms = fallbackOrThrow({ fallback, noArmOk }, error).slice(0, count);
      warnOfFallback(experiment, arms, error);
      return arms.map((arm, index) => ({ ...fallbackDecision<Payload>(arm), position: index + 1 }));
    }
  }

  /** Report what happened. It is sent even as the page closes. For a fallback it does nothing, and gives null. */
  async reward(
    experiment: string,
    value: number | boolean,
    { timeout, ...target }: Target & TimeoutOption & MissingOption,
  ): Promise<Receipt | null> {
    const call = rewardCall(experiment, value, target);
    if (!call) return null;
    return this.#post<Receipt>(call, timeout).catch((error) => {
      if (isExcused(call, error)) return null;
      throw error;
    });
  }

  /** Queue a `reward` and return at once. It is sent in the background, and waits out an outage. */
  rewardLater(experiment: string, value: number | boolean, target: Target & MissingOption): void {
    const call = rewardCall(experiment, value, target);
    if (call) this.#rewards.add(call);
  }

  /** How many rewards of `rewardLater` have been dropped. The console says why. */
  droppedRewards(): number {
    return this.#rewards.dropped;
  }

  /** Wait for the rewards that `rewardLater` has queued. Gives false if some still wait at the end. */
  flush({ timeout }: TimeoutOption = {}): Promise<boolean> {
    return this.#rewards.flush(timeout);
  }

  /** Wait for the queued rewards while they are being taken, and drop the rest. Node does so as it exits. */
  close(): Promise<void> {
    return this.#rewards.close();
  }

  /** Make two keys one visitor, in every experiment. Gives the number of the visitor's decisions. */
  async alias(key: Key, otherKey: Key, { timeout }: TimeoutOption = {}): Promise<number> {
    const call = {
      path: "/alias",
      body: { key, as: otherKey },
      expectedField: "decisions",
      idempotent: true,
    };
    return (await this.#post<{ decisions: number }>(call, timeout)).decisions;
  }

  async #choose<Reply>(
    experiment: string,
    action: string,
    visit: Visit & TimeoutOption & { count?: number },
    expectedField: string & keyof Reply,
    fallback: unknown,
  ) {
    const { timeout = this.#selectTimeout, ...body } = visit;
    const path = `${pathOf(experiment)}/${action}`;
    if (fallback !== undefined) {
      if (globalThis.document && CRAWLER.test(navigator.userAgent)) {
        throw new UnreachableError("a crawler gets no decision");
      }
      if (this.#outage.wouldFail(timeout)) {
        await sleep(0); // or a loop of such calls would keep the probes from running
        throw this.#unreachable("it has stopped answering, so this call was not sent");
      }
    }
    // Without a key a retry would make a second decision, so make one up unless the caller gave one.
    // It starts with the time, so that new keys share a page of the service's index.
    body.key ??= `request-${Date.now().toString(16).padStart(12, "0")}${randomHex()}`;
    const idempotent = !PLACEHOLDER.test(String(body.key));
    return this.#post<Reply>({ path, body, expectedField, idempotent }, timeout).catch((error) => {
      if (error instanceof UnreachableError) this.#outage.noteFailure(timeout);
      throw error;
    });
  }

  /** Send a call, with retries. Once it may have arrived, it is retried only if it is `idempotent`. */
  async #post<Reply>(call: Call, timeout = this.#timeout): Promise<Reply> {
    if (isPrerendering()) await shown();
    const deadline = performance.now() + timeout;
    let reason = `no answer within ${timeout} ms`;
    let sent = false;

    for (let failures = 1; ; failures++) {
      const outcome = await this.#send(call, deadline - performance.now());
      if (!isUnavailable(outcome)) {
        this.#outage.noteAnswer();
        if (isSuccess(call, outcome)) return outcome.reply as Reply;
        throw refusalIn(outcome);
      }
      // A timeout keeps the earlier reason, since the last attempt may have had next to no time.
      reason = reasonFor(outcome) ?? reason;
      sent ||= mayBeApplied(outcome);
      const pause = pauseAfter(failures);
      if ((sent && !call.idempotent) || !(performance.now() + pause < deadline)) break;
      await sleep(pause);
    }
    throw this.#unreachable(sent ? `${reason}; the request may have been applied` : reason);
  }

  #unreachable(reason: string): UnreachableError {
    return new UnreachableError(`cannot reach the service at ${this.#url}: ${reason}`);
  }
}

/** A circuit breaker. After a few failures in a row, it probes in the background until the service is back. */
class Outage {
  /** The timeouts of the latest calls, if they failed. */
  #failed: number[] = [];
  /** A call whose timeout is at most this would be in vain. It is null unless probes are under way. */
  #hopeless: number | null = null;
  #neededAt = 0;
  readonly #send: Send;
  readonly #probeTimeout: number;

  constructor(send: Send, selectTimeout: number) {
    this.#send = send;
    this.#probeTimeout = Math.max(selectTimeout, 1000);
  }

  wouldFail(timeout: number): boolean {
    this.#neededAt = performance.now();
    return this.#isSuspected() && this.#hopeless !== null && timeout <= this.#hopeless;
  }

  noteAnswer(): void {
    this.#failed = [];
  }

  noteFailure(timeout: number): void {
    this.#neededAt = performance.now();
    this.#failed = [...this.#failed, timeout].slice(-FAILURES_IN_A_ROW);
    if (this.#isSuspected() && this.#hopeless === null) this.#probeUntilBack();
  }

  #isSuspected(): boolean {
    return this.#failed.length === FAILURES_IN_A_ROW;
  }

  async #probeUntilBack(): Promise<void> {
    // Calls that fail within a short timeout say nothing about one that has longer, until a probe fails too.
    this.#hopeless = Math.min(...this.#failed);
    for (
      let failures = 1;
      this.#isSuspected() && performance.now() - this.#neededAt < PROBE_IDLE;
      failures++
    ) {
      if (await probe(this.#send, this.#probeTimeout)) {
        this.noteAnswer();
      } else {
        this.#hopeless = Infinity;
        await sleep(pauseAfter(failures), { inBackground: true });
      }
    }
    this.#hopeless = null;
  }
}

/** Each visitor's last arm, and each experiment's pinned one, so that an outage does not change the page. */
class RememberedArms {
  // Keys and names follow their experiment's id and a space, which no id has.
  readonly #arms = new Map<string, string>();
  readonly #pins = new Map<string, string>();
  // They are kept as JSON, since a caller may change the one that it is given.
  readonly #payloads = new Map<string, string>();

  /** A reply does not say if its arm is pinned, so a new decision that was certain counts as a pin. */
  note(experiment: string, visit: Visit, { arm, payload, probability, repeated }: Decision): void {
    putRecent(this.#payloads, `${experiment} ${arm}`, JSON.stringify(payload), REMEMBERED_ARMS);
    if (!PLACEHOLDER.test(String(visit.key))) {
      putRecent(this.#arms, `${experiment} ${visit.key}`, arm, REMEMBERED_VISITORS);
    }
    const pin = this.#pins.get(experiment);
    const isNewChoice = !repeated && visit.eligible?.length !== 1;
    if (isNewChoice && probability === 1) {
      putRecent(this.#pins, experiment, arm, REMEMBERED_ARMS);
    } else if (pin && allows(visit, pin) && (arm !== pin || isNewChoice)) {
      this.#pins.delete(experiment);
    }
  }

  /** The key's arm, or else the pinned one, if it is eligible. Like a fallback, it has no id. */
  recall(experiment: string, visit: Visit): Decision | null {
    for (const arm of [this.#arms.get(`${experiment} ${visit.key}`), this.#pins.get(experiment)]) {
      const payload = arm && allows(visit, arm) && this.#payloads.get(`${experiment} ${arm}`);
      if (payload) return { ...fallbackDecision(arm), payload: JSON.parse(payload) };
    }
    return null;
  }
}

/** The rewards of `rewardLater`. Each stays in the queue until it has been stored or dropped. */
class RewardQueue {
  dropped = 0;
  #queue: (RewardCall & { number: number })[] = [];
  #added = 0;
  #isSending = false;
  /** Drops by their reason. They can come at the rate of the traffic, so they are summed for the console. */
  readonly #unlogged = new Map<string, number>();
  readonly #flushes = new Set<() => void>();
  readonly #send: Send;
  readonly #timeout: number;
  readonly #size: number;
  readonly #batchItems: number;

  constructor(send: Send, timeout: number, size: number, batchItems: number) {
    if (!(size >= 1)) throw new PolyarmError("queueSize must be at least 1");
    this.#send = send;
    this.#timeout = timeout;
    this.#size = size;
    this.#batchItems = batchItems;
  }

  add(call: RewardCall): void {
    if (this.#queue.length >= this.#size) this.#drop("the queue is full");
    else if (JSON.stringify(call).length > REWARD_LENGTH) this.#drop("a name or an id is too long");
    else this.#queue.push({ ...call, number: ++this.#added });
    if (!this.#isSending) this.#sendAll();
  }

  flush(timeout = this.#timeout): Promise<boolean> {
    const last = this.#added;
    return new Promise((resolve) => {
      const end = (isFlushed: boolean) => {
        clearTimeout(timer);
        this.#flushes.delete(check);
        resolve(isFlushed);
      };
      const check = () => (this.#queue[0]?.number ?? Infinity) > last && end(true);
      const timer = startTimer(() => end(false), timeout);
      this.#flushes.add(check);
      check();
    });
  }

  readonly close = async (): Promise<void> => {
    for (let before = Infinity; this.#queue.length && this.#queue.length < before;) {
      before = this.#queue.length;
      await this.flush();
    }
    for (const _ of this.#queue) this.#drop("the client was closed before the service answered");
    this.#queue = [];
    this.#report();
  };

  /** A page that closes cannot wait for replies, so it sends at once all that is safe to repeat. */
  readonly #sendAsPageCloses = (): void => {
    for (const call of this.#queue) if (call.idempotent) this.#send(call, this.#timeout);
  };

  async #sendAll(): Promise<void> {
    const node = (globalThis as { process?: NodeProcess }).process;
    this.#isSending = true;
    if (isPrerendering()) await shown();
    node?.on?.("beforeExit", this.close);
    globalThis.addEventListener?.("pagehide", this.#sendAsPageCloses);

    for (let failures = 0, singly = 0; this.#queue.length; this.#report()) {
      if (failures) await sleep(pauseAfter(failures), { inBackground: true });
      // An attempt in vain would cost the rewards that cannot be repeated, so ask first.
      if (failures && !(await probe(this.#send, this.#timeout))) {
        failures++;
        continue;
      }
      const batch = this.#queue.slice(0, singly ? 1 : this.#batchItems);
      const outcomes = await sendTogether(this.#send, batch, this.#timeout);
      if (batch[0] !== this.#queue[0]) continue; // `close` has dropped them
      if (!outcomes) {
        singly = batch.length;
        continue;
      }
      const kept = batch.filter((call, index) => this.#settle(call, outcomes[index] as Outcome));
      this.#queue.splice(0, batch.length, ...kept);
      failures = kept.length < batch.length ? 0 : failures + 1;
      if (singly && !failures) singly--;
    }

    node?.off?.("beforeExit", this.close);
    globalThis.removeEventListener?.("pagehide", this.#sendAsPageCloses);
    this.#isSending = false;
    this.#report();
  }

  /** Give whether the reward is to be tried again. If it is lost, drop it. */
  #settle(call: RewardCall, outcome: Outcome): boolean {
    if (isUnavailable(outcome)) {
      if (call.idempotent || !mayBeApplied(outcome)) return true;
      this.#drop(`${call.path}: ${reasonFor(outcome) ?? "no answer in time"}; it may have been applied`);
    } else if (!isSuccess(call, outcome) && !isExcused(call, outcome.reply)) {
      this.#drop(`${call.path}: ${reasonFor(outcome)}`);
    }
    return false;
  }

  #drop(reason: string): void {
    this.dropped++;
    this.#unlogged.set(reason, (this.#unlogged.get(reason) ?? 0) + 1);
  }

  /** Tell the console, and those who wait in `flush`, what has happened. */
  #report(): void {
    for (const [reason, count] of this.#unlogged)
      console.warn(`Polyarm: dropped ${count} reward(s): ${reason}`);
    this.#unlogged.clear();
    for (const check of this.#flushes) check();
  }
}

type NodeProcess = Partial<Record<"on" | "off", (event: string, listener: () => void) => void>>;

/**
 * Send rewards once, in one request, and give the outcome that each would have had by itself. Give null if
 * the batch as a whole is refused: nothing has changed then, and one reward may have spoilt it for all.
 */
async function sendTogether(send: Send, calls: RewardCall[], timeout: number): Promise<Outcome[] | null> {
  if (calls.length < 2) return Promise.all(calls.map((call) => send(call, timeout)));
  const items = calls.map(({ experiment, body }) => ({ experiment, ...body }));
  const outcome = await send({ path: "/batch/reward", body: { items } }, timeout);
  const { status, reply } = outcome;
  if (status >= 400 && status < 500 && status !== RATE_LIMITED) return null;
  return calls.map((_, index) => {
    const result = reply.results?.[index];
    return result
      ? ({ status: result.error?.status ?? 200, reply: result.error ?? result } as Outcome)
      : outcome;
  });
}

/** A reward as a call, or null if it is for a fallback. */
function rewardCall(
  experiment: string,
  value: number | boolean,
  target: Target & MissingOption,
): RewardCall | null {
  // The rest of a Decision says nothing about the reward.
  const { arm, payload, probability, repeated, position, missingOk, ...fields } = target as typeof target &
    Partial<RankedDecision>;
  if (fields.decision_id === null && fields.key === undefined) return null;
  return {
    experiment,
    path: `${pathOf(experiment)}/reward`,
    body: { ...fields, arm: fields.decision_id ? undefined : arm, reward: value },
    expectedField: "duplicate",
    idempotent: (fields.decision_id ?? fields.event ?? null) !== null,
    keepalive: true,
    missingOk,
  };
}

function isExcused({ missingOk }: MissingOption, { code }: Outcome["reply"]): boolean {
  return !!missingOk && code === "decision_not_found";
}

async function attempt(url: string, init: RequestInit, timeout: number): Promise<Outcome> {
  const stop = new AbortController();
  const timer = startTimer(() => stop.abort(), timeout);
  try {
    const response = await fetch(url, { ...init, signal: stop.signal });
    return { status: response.status, reply: parsed(await response.text()) };
  } catch (error) {
    const { message, cause } = error as { message: string; cause?: { code?: string } };
    return { status: 0, reply: {}, failure: stop.signal.aborted ? undefined : (cause?.code ?? message) };
  } finally {
    clearTimeout(timer);
  }
}

/** Ask once whether the service is there. A refusal will do, as a proxy may hide this path. */
async function probe(send: Send, timeout: number): Promise<boolean> {
  return !isUnavailable(await send({ path: "/readyz" }, timeout));
}

function isSuccess({ expectedField }: Call, { status, reply }: Outcome): boolean {
  return status === 200 && expectedField in reply;
}

function isUnavailable({ status }: Outcome): boolean {
  return UNAVAILABLE.includes(status);
}

function mayBeApplied({ status, failure = "" }: Outcome): boolean {
  return status !== RATE_LIMITED && !NEVER_SENT.test(failure);
}

function refusalIn({ status, reply }: Outcome): ApiError {
  const { code = "unexpected_reply", detail = "the reply is not one of Polyarm's" } = reply;
  return new ApiError(status, code, detail);
}

function reasonFor(outcome: Outcome): string | undefined {
  return outcome.status ? refusalIn(outcome).message : outcome.failure;
}

/** How long to wait after this many failures in a row. It doubles, up to a limit, and is jittered. */
function pauseAfter(failures: number): number {
  return (Math.min(FIRST_PAUSE * 2 ** (failures - 1), LONGEST_PAUSE) * (1 + Math.random())) / 2;
}

function startTimer(then: () => void, milliseconds: number) {
  return setTimeout(then, Math.min(milliseconds, 2 ** 31 - 1)); // a longer one fires at once
}

/** A sleep `inBackground` does not keep Node from exiting. */
function sleep(milliseconds: number, { inBackground = false } = {}): Promise<void> {
  return new Promise((resume) => {
    const timer = startTimer(resume, milliseconds) as { unref?: () => void };
    if (inBackground) timer.unref?.();
  });
}

/** Whether the browser is loading this page ahead of a visit that may never come. */
function isPrerendering(): boolean | undefined {
  return (globalThis.document as { prerendering?: boolean } | undefined)?.prerendering;
}

function shown(): Promise<unknown> {
  return new Promise((resume) => document.addEventListener("prerenderingchange", resume));
}

/** Put an entry in a map that keeps only the `size` most recent ones. */
function putRecent(map: Map<string, string>, key: string, value: string, size: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > size) map.delete(map.keys().next().value as string);
}

function allows({ eligible }: Visit, arm: string): boolean {
  return !eligible || eligible.map(String).includes(arm);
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

/** 96 bits that nobody can guess. `crypto.randomUUID` is missing on plain HTTP. */
function randomHex(): string {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}

/** Clear `repeated` if the caller gave no key, since only a retry under a made-up key can have set it. */
function withoutOwnRepeat<Chosen extends Decision>(visit: Visit, decision: Chosen): Chosen {
  return (visit.key ?? null) === null ? { ...decision, repeated: false } : decision;
}

/** Give the fallback if it applies. Otherwise throw, so that it cannot hide a wrong id or key. */
function fallbackOrThrow<Arms>({ fallback, noArmOk }: FallbackOptions<Arms>, error: unknown): Arms {
  const noArm = noArmOk && error instanceof ApiError && error.code === "no_eligible_arm";
  if (fallback === undefined || !(noArm || error instanceof UnreachableError)) throw error;
  return fallback;
}

function warnOfFallback(experiment: string, shown: unknown, error: unknown): void {
  console.warn(`Polyarm: "${experiment}" falls back to "${shown}": ${(error as Error).message}`);
}

function fallbackDecision<Payload>(arm: string): Decision<Payload> {
  return { decision_id: null, arm, payload: null, probability: null, repeated: false };
}
