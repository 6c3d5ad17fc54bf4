// Riding out an outage: knowing that the service is away, and which arms it last gave.

import { pauseAfter, probe, type Send, sleep } from "./http.js";
import type { Decision, Visit } from "./types.js";

// What a missing id turns into. The service reads it as no key.
export const PLACEHOLDER = /^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/;
const FAILURES_IN_A_ROW = 3;
// Probing stops once no call has asked for this long. The next call then finds out for itself.
const PROBE_IDLE = 60_000;
const REMEMBERED_VISITORS = 100_000;
const REMEMBERED_ARMS = 10_000;

/** A circuit breaker. After a few failures in a row, it probes in the background until the service is back. */
export class Outage {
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
export class RememberedArms {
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

/** Put an entry in a map that keeps only the `size` most recent ones. */
function putRecent(map: Map<string, string>, key: string, value: string, size: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > size) map.delete(map.keys().next().value as string);
}

function allows({ eligible }: Visit, arm: string): boolean {
  return !eligible || eligible.map(String).includes(arm);
}

export function fallbackDecision<Payload>(arm: string): Decision<Payload> {
  return { decision_id: null, arm, payload: null, probability: null, repeated: false };
}
