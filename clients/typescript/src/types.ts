// The types that callers send and get.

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
  /** Count a guarded metric's value by `key` once for the visitor, and not for each decision. */
  once?: boolean | undefined;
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

export interface TimeoutOption {
  /** Milliseconds for this call, retries included. */
  timeout?: number | undefined;
}

export interface MissingOption {
  /** Give null if the decision is not found, as for a visitor who never had one. */
  missingOk?: boolean | undefined;
}

export interface FallbackOptions<Fallback> {
  /** What to return if the service gives no answer in time, and to a search crawler. */
  fallback?: Fallback | undefined;
  /** Also return the fallback if `eligible` leaves no arm to choose. */
  noArmOk?: boolean | undefined;
}
