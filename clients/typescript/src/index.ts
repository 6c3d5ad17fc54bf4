/** Polyarm's client for Node and browsers. Bodies and replies have the HTTP API's field names. */

import { ApiError, PolyarmError, UnreachableError } from "./errors.js";
import {
  absolute,
  attempt,
  type Call,
  isSuccess,
  isUnavailable,
  mayBeApplied,
  pathOf,
  pauseAfter,
  reasonFor,
  refusalIn,
  type Send,
  sleep,
} from "./http.js";
import { fallbackDecision, Outage, PLACEHOLDER, RememberedArms } from "./outage.js";
import { CRAWLER, isPrerendering, randomHex, shown } from "./page.js";
import { BATCH_ITEMS, isExcused, RewardQueue, rewardCall } from "./rewards.js";
import type {
  Decision,
  FallbackOptions,
  Key,
  MissingOption,
  Options,
  RankedDecision,
  Receipt,
  Target,
  TimeoutOption,
  Visit,
} from "./types.js";

export { ApiError, PolyarmError, UnreachableError } from "./errors.js";
export { visitorKey } from "./page.js";
export type { Context, Decision, Key, Options, RankedDecision, Receipt, Target, Visit } from "./types.js";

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
