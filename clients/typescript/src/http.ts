// One request, and what its outcome means.

import { ApiError } from "./errors.js";

/** One select, rank, reward or alias. It is `idempotent` if applying it twice does no harm. */
export interface Call {
  path: string;
  body: object;
  /** A reply without this field is not Polyarm's. */
  expectedField: string;
  idempotent: boolean;
  keepalive?: boolean;
}

/** A whole reply, or else status 0 and what went wrong, which is left out if time simply ran out. */
export interface Outcome {
  status: number;
  reply: { code?: string; detail?: string; results?: { error?: { status: number } }[] };
  failure?: string | undefined;
}

/** Send one request once: a POST if it has a body, and otherwise a GET. */
export type Send = (request: Pick<Call, "path"> & Partial<Call>, timeout: number) => Promise<Outcome>;

const FIRST_PAUSE = 20;
const LONGEST_PAUSE = 1000;
export const RATE_LIMITED = 429;
const UNAVAILABLE = [0, RATE_LIMITED, 502, 503, 504];
// Node's codes for a connection that was never made. A browser does not tell.
const NEVER_SENT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;

export async function attempt(url: string, init: RequestInit, timeout: number): Promise<Outcome> {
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
export async function probe(send: Send, timeout: number): Promise<boolean> {
  return !isUnavailable(await send({ path: "/readyz" }, timeout));
}

export function isSuccess({ expectedField }: Call, { status, reply }: Outcome): boolean {
  return status === 200 && expectedField in reply;
}

export function isUnavailable({ status }: Outcome): boolean {
  return UNAVAILABLE.includes(status);
}

export function mayBeApplied({ status, failure = "" }: Outcome): boolean {
  return status !== RATE_LIMITED && !NEVER_SENT.test(failure);
}

export function refusalIn({ status, reply }: Outcome): ApiError {
  const { code = "unexpected_reply", detail = "the reply is not one of Polyarm's" } = reply;
  return new ApiError(status, code, detail);
}

export function reasonFor(outcome: Outcome): string | undefined {
  return outcome.status ? refusalIn(outcome).message : outcome.failure;
}

/** How long to wait after this many failures in a row. It doubles, up to a limit, and is jittered. */
export function pauseAfter(failures: number): number {
  return (Math.min(FIRST_PAUSE * 2 ** (failures - 1), LONGEST_PAUSE) * (1 + Math.random())) / 2;
}

export function startTimer(then: () => void, milliseconds: number) {
  return setTimeout(then, Math.min(milliseconds, 2 ** 31 - 1)); // a longer one fires at once
}

/** A sleep `inBackground` does not keep Node from exiting. */
export function sleep(milliseconds: number, { inBackground = false } = {}): Promise<void> {
  return new Promise((resume) => {
    const timer = startTimer(resume, milliseconds) as { unref?: () => void };
    if (inBackground) timer.unref?.();
  });
}

/** Resolve a URL, or a path within a page. Give empty text if it is neither. */
export function absolute(url: string): string {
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

export function pathOf(experiment: string): string {
  // Escaping is not enough: the service decodes %2F before it routes.
  if (!/^[A-Za-z0-9][\w.-]*$/.test(experiment)) {
    throw new ApiError(404, "experiment_not_found", `"${experiment}" is not an experiment's id`);
  }
  return `/experiments/${experiment}`;
}
