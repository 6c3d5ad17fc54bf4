// The form for an experiment's settings. It sends only what was changed in it.

import { precise } from "../format.js";
import { differences } from "../json.js";
import { settingFields } from "../settings.js";
import { checkTogether, refuseIf, rewardFields, section } from "./definition.js";
import { elementsOf, pair, readAll } from "./fields.js";
import { changing } from "./plans.js";

export function settingsForm(experiment) {
  const rewardParts = rewardFields(experiment.reward);
  const { description, policy, end, ...otherSettings } = settingFields(experiment);
  const parts = { description, policy, end, ...otherSettings };
  const [atFirst, rewardAtFirst] = [readAll(parts), readAll(rewardParts)];

  function plan() {
    const change = differences(atFirst, readAll(parts));
    const rewardChange = differences(rewardAtFirst, readAll(rewardParts));
    const reward = { ...experiment.reward, ...rewardChange };
    checkWidened(experiment.reward, reward);
    checkTogether({ ...experiment, ...change, reward });
    return changing(
      experiment,
      Object.keys(rewardChange).length ? { ...change, reward: rewardChange } : change,
    );
  }

  const { min, max, cap, window_seconds } = rewardParts;
  const content = [
    description.element,
    section("Goal and policy", policy.element),
    section("Window, cap and range", elementsOf(window_seconds, cap), pair(min, max)),
    section("Ending", end.element),
    section("Log and access", elementsOf(...Object.values(otherSettings))),
  ];
  return { content, plan };
}

/** Throw a FieldError if the reward's range would narrow. */
function checkWidened(old, { min, max }) {
  const problem = (limit) =>
    `The range can only widen, from ${limit === null ? "no limit" : precise(limit)}.`;
  refuseIf((min ?? -Infinity) > (old.min ?? -Infinity), "reward.min", problem(old.min));
  refuseIf((max ?? Infinity) < (old.max ?? Infinity), "reward.max", problem(old.max));
}
