// Sending a form's request, and finding out what became of it if no answer comes.
//
// A plan is an async function that reads the form and returns a request, or throws if none should be sent.
// A request is {send, wasApplied}. Only one that changes something has `wasApplied`, which asks the service.

import { poll } from "../poll.js";

const MOST_TRIES = 5;

export class Submission {
  /**
   * One of:
   * - "ready": nothing has been sent.
   * - "reading": it is under way, but changes nothing and so can be dropped.
   * - "sending": it is under way, and cannot be called back.
   * - "failed": nothing was changed, for the reason in `error`.
   * - "unanswered": it may have been applied, and the service is being asked.
   * - "absent": the service does not have the change. It is still asked, in case that is on its way.
   * - "done": the request that was made from `appliedDraft` has been applied.
   */
  state = "ready";
  error = null;
  appliedDraft = null;
  #onchange;
  #latest = new AbortController();
  #unanswered = [];

  constructor(onchange) {
    this.#onchange = onchange;
  }

  get isBusy() {
    return ["reading", "sending", "unanswered"].includes(this.state);
  }

  /** Whether closing the form now is sure to leave the service unchanged. */
  get canCancel() {
    return this.state !== "sending" && !this.#unanswered.length;
  }

  /** Carry out a plan. `draft` stands for what is typed in the form now. */
  async start(plan, draft) {
    this.stop();
    this.#latest = new AbortController();
    const { signal } = this.#latest;
    try {
      this.#enter(signal, "reading");
      this.#finish(signal, await this.#send(plan, draft, signal));
    } catch (error) {
      if (this.#unanswered.length) this.#findOut(signal, error);
      else this.#enter(signal, "failed", error);
    }
  }

  stop() {
    this.#latest.abort();
  }

  /** Return the attempt that was applied, which may be an earlier one. */
  async #send(plan, draft, signal) {
    for (let tries = 1; ; tries++) {
      const attempt = { ...(await plan()), draft };
      // Look only now. Should an earlier attempt arrive later still, the service will refuse this one.
      const earlier = await this.#findApplied();
      if (earlier) return earlier;
      signal.throwIfAborted();
      if (attempt.wasApplied) this.#enter(signal, "sending");
      try {
        await attempt.send(signal);
        return attempt;
      } catch (error) {
        if (attempt.wasApplied && !error.isRefusal) this.#unanswered.push(attempt);
        // Another edit has come first. The plan will tell whether that matters.
        if (error.code !== "experiment_changed" || tries === MOST_TRIES) throw error;
      }
    }
  }

  /** Keep asking about the unanswered attempts. Even a refusal settles nothing, as one may be its cause. */
  #findOut(signal, error) {
    const isOutage = error.isRefusal === false;
    this.#enter(signal, "unanswered");
    poll(signal, async () => {
      try {
        const applied = await this.#findApplied();
        if (applied) this.#finish(signal, applied);
        else if (isOutage) this.#enter(signal, "absent");
        else this.#enter(signal, "failed", error);
      } catch (failure) {
        if (failure.code !== "experiment_not_found") return;
        this.#enter(signal, "failed", failure);
        this.stop();
      }
    });
  }

  async #findApplied() {
    for (const attempt of this.#unanswered) if (await attempt.wasApplied()) return attempt;
  }

  #finish(signal, { draft }) {
    if (signal.aborted) return;
    [this.appliedDraft, this.#unanswered] = [draft, []];
    this.#enter(signal, "done");
    this.stop();
  }

  #enter(signal, state, error = null) {
    if (signal.aborted || (state === this.state && error === this.error)) return;
    Object.assign(this, { state, error });
    this.#onchange();
  }
}
