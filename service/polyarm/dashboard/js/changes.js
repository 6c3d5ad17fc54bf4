// A revision's change in words, such as "Pinned “red” · Removed the ending".

import { percent, plural, quoted } from "./format.js";
import { SETTINGS } from "./settings.js";
import { excerpt, phrases } from "./wording.js";

const ARM_CHANGES_TOLD = 5;

const ENDED = {
  on_winner: "Ended on a winner",
  after_seconds: "Ended as its time was up",
  after_decisions: "Ended at its number of decisions",
};
const EXPERIMENT_CHANGES = {
  created: ({ arms }) => `Created with ${plural(arms.length, "arm")}`,
  ended: (reason) => ENDED[reason],
  ...Object.fromEntries(Object.entries(SETTINGS).map(([name, { change }]) => [name, change])),
  arms: changesOfArms,
};
const ARM_CHANGES = {
  added: (_, arm) => `Added ${arm}`,
  removed: (_, arm) => `Deleted ${arm}`,
  active: (isActive, arm) => `${isActive ? "Activated" : "Deactivated"} ${arm}`,
  max_share: (limit, arm) =>
    limit === null
      ? `Removed the traffic limit of ${arm}`
      : `Limited ${arm} to ${percent(limit)} of the traffic`,
  payload: (_, arm) => `Changed the payload of ${arm}`,
  features: (_, arm) => `Changed the features of ${arm}`,
};

/** Word a revision's `change`. `label` shortens an arm's name. */
export function changeInWords(change, label) {
  if ("exclusion" in change) {
    return `${change.added ? "Made" : "Undid"} the exclusion ${quoted(excerpt(change.reason))}`;
  }
  const parts = "arm" in change ? changesOfArm(change, label) : phrases(EXPERIMENT_CHANGES, change, label);
  return parts.join(" · ");
}

function changesOfArm(change, label) {
  const arm = quoted(label(change.arm));
  if (change.stopped_by) return [`The guardrail on ${quoted(change.stopped_by)} stopped ${arm}`];
  return phrases(ARM_CHANGES, change, arm);
}

/** A whole definition can change hundreds of arms in one revision. */
function changesOfArms(changes, label) {
  const told = changes.slice(0, ARM_CHANGES_TOLD).flatMap((change) => changesOfArm(change, label));
  const others = changes.length - ARM_CHANGES_TOLD;
  return others > 0 ? [...told, `Changed ${plural(others, "more arm")}`] : told;
}
