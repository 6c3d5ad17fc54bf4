// A revision's change in words, such as "Pinned “red” · Removed the ending".

import { plural, quoted } from "./format.js";
import { SETTINGS } from "./settings.js";
import { phrases } from "./wording.js";

const ENDED = {
  on_winner: "Ended on a winner",
  after_seconds: "Ended as its time was up",
  after_decisions: "Ended at its number of decisions",
};
const EXPERIMENT_CHANGES = {
  created: ({ arms }) => `Created with ${plural(arms.length, "arm")}`,
  ended: (reason) => ENDED[reason],
  ...Object.fromEntries(Object.entries(SETTINGS).map(([name, { change }]) => [name, change])),
};
const ARM_CHANGES = {
  added: (_, arm) => `Added ${arm}`,
  removed: (_, arm) => `Deleted ${arm}`,
  active: (isActive, arm) => `${isActive ? "Activated" : "Deactivated"} ${arm}`,
  payload: (_, arm) => `Changed the payload of ${arm}`,
  features: (_, arm) => `Changed the features of ${arm}`,
};

/** Word a revision's `change`. `label` shortens an arm's name. */
export function changeInWords(change, label) {
  const parts =
    "arm" in change
      ? phrases(ARM_CHANGES, change, quoted(label(change.arm)))
      : phrases(EXPERIMENT_CHANGES, change, label);
  return parts.join(" · ");
}
