// What a call may throw.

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
