// Showing why a form failed: beside the field at fault if there is one, and in plain words.

import { ApiError } from "../api.js";

/** An error in one field. `place` names the field as the API does, as in "reward.cap". */
export class FieldError extends Error {
  constructor(place, message) {
    super(message);
    this.place = place;
  }
}

const PLAIN_MESSAGES = {
  experiment_exists: ["id", "An experiment with this id exists. Choose another."],
  arm_exists: ["name", "An arm with this name exists, or with one that looks the same."],
  experiment_changed: ["", "Things have changed since you opened this, so nothing was done. Look again."],
  experiment_not_found: ["", "This experiment has been deleted."],
  unauthorized: ["", "Nothing was done, as the key was no longer valid. Try again."],
  forbidden: ["", "Nothing was done, as this key may not do that."],
};

/** Return [place, message] for an error. The place is empty if no field is at fault. */
function explain(error) {
  if (!(error instanceof ApiError)) return [error.place ?? "", error.message];
  if (!error.isRefusal) return ["", "Nothing was done, as the service did not answer. Try again."];
  if (error.code in PLAIN_MESSAGES) return PLAIN_MESSAGES[error.code];
  // The service's message begins with its field, as "payload: a payload may…" and "arms must have…" do.
  const detail = error.message.replace(/^body: /, "");
  const [place] = detail.match(/^[\w.]*/);
  const reason = detail.replace(/^[\w.]+: /, "");
  return [place, reason[0].toUpperCase() + reason.slice(1)];
}

/** Show `error` in one of `fields`, or else in `fallback`. Null clears both. */
export function showProblem(fields, fallback, error) {
  for (const problem of [...fields.querySelectorAll(".problem"), fallback]) problem.textContent = "";
  for (const input of fields.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  if (!error) return;
  const [place, message] = explain(error);
  // The innermost visible field that holds the place: "reward.cap" before "reward".
  const field = [...fields.querySelectorAll("[data-place]")].findLast(
    (field) => `${place}.`.startsWith(`${field.dataset.place}.`) && !field.closest("[hidden]"),
  );
  (field?.querySelector(":scope > .problem") ?? fallback).textContent = message;
  if (!field) return;
  field.closest("details")?.setAttribute("open", "");
  const input = field.querySelector("input, textarea, select");
  input.ariaInvalid = "true";
  input.focus({ preventScroll: true });
  field.querySelector(":scope > .problem").scrollIntoView({ block: "center" });
}
