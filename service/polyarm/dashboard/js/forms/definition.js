// The fields that a new experiment and a running one both have, and the checks between them.

import { h } from "../dom.js";
import { duration } from "../format.js";
import {
  checkField,
  durationField,
  elementsOf,
  field,
  insist,
  numberField,
  readAll,
  textArea,
} from "./fields.js";
import { checkMeasure, checkPublic } from "./measure.js";
import { refuseIf } from "./problems.js";

export const REWARD = { place: "reward", noun: "reward" };

const LONGEST_DESCRIPTION = 2_000;

export function descriptionField(text) {
  function parse(typed) {
    insist([...typed].length <= LONGEST_DESCRIPTION, "This can be at most 2,000 characters.");
    return typed;
  }
  return field("description", "Description", textArea(text, { rows: 1, placeholder: "Optional" }), { parse });
}

export const windowField = (seconds) =>
  durationField("reward.window_seconds", "Wait for a reward", seconds, {
    longest: [90, "90 days"],
    hint: "The window: after this long, a decision counts as unrewarded.",
  });

/** Make the fields for `end`. They read as null if none is filled in. */
export function endPart(end) {
  function whole(number) {
    insist(Number.isSafeInteger(number) && number >= 1, "Type a whole number, 1 or more.");
    return number;
  }
  const parts = {
    on_winner: checkField("end.on_winner", "End when there is a winner", end?.on_winner),
    after_seconds: durationField("end.after_seconds", "End after this long", end?.after_seconds, {
      unit: "day",
      blank: "Never",
      hint: "Counted from the experiment's creation.",
    }),
    after_decisions: numberField(
      "end.after_decisions",
      "End after this many decisions",
      end?.after_decisions ?? null,
      {
        blank: "Never",
        convert: whole,
      },
    ),
  };
  const note = h(
    "p.muted",
    {},
    "At the first of these, the winner is pinned, or else the arm that looks best.",
  );
  return {
    element: [note, elementsOf(...Object.values(parts))],
    read() {
      const typed = readAll(parts);
      return Object.values(typed).some(Boolean) ? typed : null;
    },
  };
}

/**
 * Throw a FieldError if two settings conflict. The service checks the same, but words it for programmers.
 * @param {Record<string, any>} experiment
 */
export function checkTogether({ reward, keep_seconds, public: isPublic }) {
  checkMeasure(REWARD, reward);
  refuseIf(
    keep_seconds && keep_seconds < reward.window_seconds,
    "keep_seconds",
    `This must be at least the wait for a reward, ${duration(reward.window_seconds)}.`,
  );
  checkPublic("public", REWARD, reward, isPublic);
}
