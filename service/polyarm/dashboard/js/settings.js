// An experiment's settings in the dashboard: how each is edited, shown, and worded when it changes.

import { duration, dateTime, quoted, precise } from "./format.js";
import { descriptionField, endPart } from "./forms/definition.js";
import { checkField, durationField } from "./forms/fields.js";
import { metricsPart } from "./forms/metrics.js";
import { policyPart } from "./forms/policy.js";
import { endConditions, metricChanges, policyBadges, rewardChanges, rewardRange } from "./wording.js";

/**
 * @typedef {object} Setting
 * @property {(value: any, isNew: boolean) => {element: any, read: () => any}} [field]
 *   Makes its field in the forms. For a new experiment, `value` is undefined.
 * @property {(value: any, experiment: any) => any} [badges]
 *   Gives the text of a badge, or of several, under the experiment's title. False or null gives none.
 * @property {(value: any, label: (arm: string) => string) => string | string[]} [change]
 *   Words a change to `value`. `label` shortens an arm's name.
 */

/**
 * By the setting's name in the API. Badges and changes are listed in this order.
 * @type {Record<string, Setting>}
 */
export const SETTINGS = {
  // It has no field, since the arms have buttons for it.
  pinned_arm: {
    change: (name, label) => (name === null ? "Unpinned" : `Pinned ${quoted(label(name))}`),
  },
  policy: {
    field: policyPart,
    badges: policyBadges,
    change: (policy) => `Set the policy to ${policyBadges(policy).join(", ")}`,
  },
  // Each form lays out the reward's fields in its own way.
  reward: {
    badges: (reward) => [
      `Reward ${rewardRange(reward)}`,
      reward.cap !== null && `Cap ${precise(reward.cap)}`,
      `Window ${duration(reward.window_seconds)}`,
    ],
    change: rewardChanges,
  },
  metrics: {
    field: (metrics) => metricsPart(metrics),
    change: metricChanges,
  },
  end: {
    field: endPart,
    badges: (end, { ended_at }) =>
      ended_at ? `Ended ${dateTime(ended_at)}` : end && `Ends ${endConditions(end)}`,
    change: (end) => (end ? `Set it to end ${endConditions(end)}` : "Removed the ending"),
  },
  keep_seconds: {
    field: (seconds, isNew) =>
      durationField("keep_seconds", "Keep the log for", seconds, {
        unit: "day",
        blank: isNew ? "The service's default" : "For ever",
        hint: "Older decisions are deleted for good. The results stay.",
      }),
    badges: (seconds) => seconds && `Log kept ${duration(seconds)}`,
    change: (seconds) => `Set the log to be kept ${seconds ? `for ${duration(seconds)}` : "for ever"}`,
  },
  public: {
    field: (isPublic) =>
      checkField("public", "Open to public keys", isPublic, "Lets a web page select and reward directly."),
    badges: (isPublic) => isPublic && "Public",
    change: (isPublic) => (isPublic ? "Opened it to public keys" : "Closed it to public keys"),
  },
  description: {
    field: (text) => descriptionField(text ?? ""),
    change: () => "Changed the description",
  },
  // It is for tests, so the dashboard leaves it out.
  seed: {},
};

/** Make the settings' fields, by name: filled in from `experiment`, or for a new experiment without it. */
export function settingFields(experiment) {
  const editable = Object.entries(SETTINGS).filter(([, { field }]) => field);
  return Object.fromEntries(
    editable.map(([name, { field }]) => [name, field(experiment?.[name], !experiment)]),
  );
}

/** The texts of the badges that sum up an experiment's settings. */
export function settingBadges(experiment) {
  return Object.entries(SETTINGS)
    .flatMap(([name, { badges }]) => badges?.(experiment[name], experiment))
    .filter(Boolean);
}
