// Showing why a form failed: beside the field at fault if there is one, and in plain words.

import { ApiError } from "../api.js";

/** An error in one field. `place` names the field as the API does, as in "reward.cap". */
export class FieldError extends Error {
  constructor(place, message) {
    super(message);
    this.place = place;
  }
}

export function refuseIf(condition, place, problem) {
  if (condition) throw new FieldError(place, problem);
}

const PLAIN_MESSAGES = {
  experiment_exists: ["id", "An experiment with this id exists. Choose another."],
  arm_exists: ["name", "An arm with this name exists, or with one that looks the same."],
  experiment_changed: ["", "Nothing was done, as other changes kept coming first. Try again."],
  experiment_not_found: ["", "This experiment has been deleted."],
  exclusion_not_found: ["", "Someone has undone this exclusion already."],
  unauthorized: ["", "Nothing was done, as the key was no longer valid. Try again."],
  forbidden: ["", "Nothing was done, as this key may not do that."],
};

// Quoted text, which is a user's, or else one of the API's names, such as keep_seconds or reward.cap.
const QUOTED_OR_NAME = /(?<!\w)(?:'.*?'|".*?")|\b[a-z]+(?:[._][a-z]+)+\b/g;

/** Put the labels of a form's `fields` in place of the API's names in one of the service's messages. */
function inPlainWords(message, fields) {
  return message.replace(QUOTED_OR_NAME, (name) => {
    if (/^['"]/.test(name)) return name;
    const label = fields.querySelector(`div[data-place="${name}"] label`);
    return label ? `“${label.textContent}”` : name.split(".").at(-1).replaceAll("_", " ");
  });
}

/** Return [place, message] for an error. The place is empty if no field is at fault. */
function explain(error, fields) {
  if (!(error instanceof ApiError)) return [error.place ?? "", error.message];
  if (!error.isRefusal) return ["", "Nothing was done, as the service did not answer. Try again."];
  if (error.code in PLAIN_MESSAGES) return PLAIN_MESSAGES[error.code];
  // The service's message begins with its field, as "payload: a payload may…" and "arms must have…" do.
  const detail = error.message.replace(/^body: /, "");
  const [place] = detail.match(/^[\w.]*/);
  const reason = inPlainWords(detail.replace(/^[\w.]+: /, ""), fields);
  return [place, reason[0].toUpperCase() + reason.slice(1)];
}

/** Show `error` in one of `fields`, or else in `fallback`. Null clears both. */
export function showProblem(fields, fallback, error) {
  for (const problem of [...fields.querySelectorAll(".problem"), fallback]) problem.textContent = "";
  for (const input of fields.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  if (!error) return;
  const [place, message] = explain(error, fields);
  // The innermost visible field that holds the place: "reward.cap" before "reward".
  const [field] = [...fields.querySelectorAll("[data-place]")]
    .filter((field) => `${place}.`.startsWith(`${field.dataset.place}.`) && !field.closest("[hidden]"))
    .sort((a, b) => b.dataset.place.length - a.dataset.place.length);
  (field?.querySelector(":scope > .problem") ?? fallback).textContent = message;
  if (!field) return;
  for (const section of fields.querySelectorAll("details")) section.open ||= section.contains(field);
  const input = field.querySelector("input, textarea, select");
  input.ariaInvalid = "true";
  input.focus({ preventScroll: true });
  field.querySelector(":scope > .problem").scrollIntoView({ block: "center" });
}
