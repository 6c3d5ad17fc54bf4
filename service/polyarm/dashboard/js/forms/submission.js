// Sending a form's request, and finding out what became of it if no answer comes.
//
// A plan is {send, isDone, check}. `send` makes the request. A plan that changes something has `isDone`,
// which asks the service whether the change is there. A `check` throws if the request should not be sent.

import { poll } from "../poll.js";

export class Submission {
  /**
   * One of:
   * - "ready": nothing has been sent.
   * - "reading": it is under way, but changes nothing and so can be dropped.
   * - "sending": it is under way, and cannot be called back.
   * - "failed": nothing was changed, for the reason in `error`.
   * - "unanswered": it may have been applied, and the service is being asked.
   * - "absent": the service does not have the change. It is still asked, in case that is on its way.
   * - "done"
   */
  state = "ready";
  error = null;
  #onchange;
  #latest = new AbortController();
  #wasUnanswered = false;

  constructor(onchange) {
    this.#onchange = onchange;
  }

  get isBusy() {
    return this.state === "reading" || this.state === "sending";
  }

  /** Whether closing the form now is sure to leave the service unchanged. */
  get canCancel() {
    return this.state !== "sending" && !this.#wasUnanswered;
  }

  /** Carry out the plan that `makePlan` returns. `makePlan` throws if the form is invalid. */
  async start(makePlan) {
    this.stop();
    this.#latest = new AbortController();
    const { signal } = this.#latest;
    const enter = (state, error = null) => {
      if (signal.aborted || (state === this.state && error === this.error)) return;
      Object.assign(this, { state, error });
      this.#onchange();
    };
    let plan;
    try {
      plan = makePlan();
      enter(plan.isDone ? "sending" : "reading");
      const isAlreadyDone = this.#wasUnanswered && (await plan.isDone());
      if (!isAlreadyDone) await this.#send(plan, signal);
      enter("done");
    } catch (error) {
      if (!plan || !this.#wasUnanswered) return enter("failed", error);
      // After an unanswered request, even a refusal settles nothing: that request may have just been applied.
      enter("unanswered");
      poll(signal, async () => {
        const isDone = await plan.isDone().catch(() => null);
        if (isDone === null) enter("unanswered");
        else if (isDone) enter("done");
        else if (error.isRefusal) enter("failed", error);
        else enter("absent");
      });
    }
  }

  async #send(plan, signal) {
    await plan.check?.();
    try {
      await plan.send(signal);
    } catch (error) {
      if (plan.isDone && !error.isRefusal) this.#wasUnanswered = true;
      throw error;
    }
  }

  stop() {
    this.#latest.abort();
  }
}
