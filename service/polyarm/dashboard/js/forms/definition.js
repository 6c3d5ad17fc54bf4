// The fields that a new experiment and a running one both have, and the checks between them.

import { h } from "../dom.js";
import { duration, precise } from "../format.js";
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
import { FieldError } from "./problems.js";

const LONGEST_DESCRIPTION = 2_000;

export function descriptionField(text) {
  function parse(typed) {
    insist([...typed].length <= LONGEST_DESCRIPTION, "This can be at most 2,000 characters.");
    return typed;
  }
  return field("description", "Description", textArea(text, { rows: 1, placeholder: "Optional" }), { parse });
}

export function rewardFields({ min, max, cap, window_seconds }) {
  return {
    min: numberField("reward.min", "Lowest reward", min, { blank: "No limit" }),
    max: numberField("reward.max", "Highest reward", max, { blank: "No limit" }),
    cap: numberField("reward.cap", "Cap", cap, {
      blank: "None",
      hint: "A larger reward counts as this much, so that one large order cannot decide.",
    }),
    window_seconds: durationField("reward.window_seconds", "Wait for a reward", window_seconds, {
      longest: [90, "90 days"],
      hint: "The window: after this long, a decision counts as unrewarded.",
    }),
  };
}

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
  const note = h("p.muted", {}, "At the first of these, the winner is pinned, or else the leader.");
  return {
    element: [note, elementsOf(...Object.values(parts))],
    read() {
      const typed = readAll(parts);
      return Object.values(typed).some(Boolean) ? typed : null;
    },
  };
}

export const section = (title, ...content) =>
  h("details", {}, h("summary", {}, title), h("div.fields", {}, content));

export function refuseIf(condition, place, problem) {
  if (condition) throw new FieldError(place, problem);
}

/**
 * Throw a FieldError if two settings conflict. The service checks the same, but words it for programmers.
 * @param {Record<string, any>} experiment
 */
export function checkTogether({ reward, keep_seconds, public: isPublic }) {
  const [low, high] = [reward.min ?? -Infinity, reward.max ?? Infinity];
  const { default: defaultReward, cap, window_seconds } = reward;
  refuseIf(low >= high, "reward.max", "This must be above the lowest reward.");
  if (defaultReward !== null) {
    const isOutside = defaultReward < low || defaultReward > high;
    refuseIf(isOutside, "reward.default", "This must lie within the rewards' range.");
  }
  if (cap !== null) {
    refuseIf(cap <= low, "reward.cap", `This must be above the lowest reward, ${precise(low)}.`);
    refuseIf(
      cap < (defaultReward ?? low),
      "reward.cap",
      `This must be at least ${precise(defaultReward)}, as silence is.`,
    );
  }
  refuseIf(
    keep_seconds && keep_seconds < window_seconds,
    "keep_seconds",
    `This must be at least the wait for a reward, ${duration(window_seconds)}.`,
  );
  refuseIf(
    isPublic && high - low === Infinity,
    "public",
    "This needs a lowest and a highest reward, since anyone could then send one.",
  );
}
