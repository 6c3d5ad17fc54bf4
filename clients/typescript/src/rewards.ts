// Rewards as requests, and the queue that sends them later.

import { PolyarmError } from "./errors.js";
import {
  type Call,
  isSuccess,
  isUnavailable,
  mayBeApplied,
  type Outcome,
  pathOf,
  pauseAfter,
  probe,
  RATE_LIMITED,
  reasonFor,
  type Send,
  sleep,
  startTimer,
} from "./http.js";
import { isPrerendering, shown } from "./page.js";
import type { MissingOption, RankedDecision, Target } from "./types.js";

interface RewardCall extends Call, MissingOption {
  experiment: string;
}

// No valid reward is longer, and so many of them fit in the service's 1 MiB, at three bytes a character.
const REWARD_LENGTH = 2000;
export const BATCH_ITEMS = 150;

/** The rewards of `rewardLater`. Each stays in the queue until it has been stored or dropped. */
export class RewardQueue {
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
export function rewardCall(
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

export function isExcused({ missingOk }: MissingOption, { code }: Outcome["reply"]): boolean {
  return !!missingOk && code === "decision_not_found";
}
