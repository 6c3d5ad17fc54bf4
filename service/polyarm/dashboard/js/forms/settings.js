// The form for an experiment's settings. It sends only what was changed in it.

import { api } from "../api.js";
import { contains, differences, pick } from "../json.js";
import { settingFields } from "../settings.js";
import { checkTogether, REWARD, windowField } from "./definition.js";
import { elementsOf, pair, readAll, section } from "./fields.js";
import { checkWidened, rangeFields } from "./measure.js";
import { editing } from "./plans.js";
import { halfLifeField } from "./policy.js";
import { warningsFor } from "./warnings.js";

const NO_END = { on_winner: false, after_seconds: null, after_decisions: null };

export function settingsForm(experiment) {
  const rewardParts = {
    ...rangeFields(REWARD, experiment.reward),
    window_seconds: windowField(experiment.reward.window_seconds),
  };
  const { description, policy, metrics, end, ...otherSettings } = settingFields(experiment);
  const halfLife = halfLifeField(experiment.policy.half_life_seconds);
  const parts = { description, policy, halfLife, end, ...otherSettings };
  const [atFirst, rewardAtFirst] = [readAll(parts), readAll(rewardParts)];

  /** Lay what was typed over the experiment as it stands, so that others' changes to the rest stay. */
  function editOf(seen) {
    const { halfLife: _, ...change } = differences(atFirst, readAll(parts));
    const typed = {
      reward: differences(rewardAtFirst, readAll(rewardParts)),
      metrics: changedMetrics(seen.metrics, experiment.metrics, metrics.read()),
    };
    if (change.policy) change.policy = changedPolicy(seen.policy, atFirst.policy, change.policy);
    if (halfLife.read() !== atFirst.halfLife) {
      change.policy = { ...(change.policy ?? seen.policy), half_life_seconds: halfLife.read() };
    }
    if ("end" in change) change.end = changedEnd(seen.end, atFirst.end, change.end);

    const reward = { ...seen.reward, ...typed.reward };
    checkWidened(REWARD, seen.reward, reward);
    checkTogether({ ...seen, ...change, reward });

    const body = notYetIn(seen, change);
    for (const [name, fields] of Object.entries(typed)) {
      const changed = notYetIn(seen[name], fields);
      if (Object.keys(changed).length) body[name] = changed;
    }
    if (body.end && seen.ended_at) body.pinned_arm = null; // or the new ending could never take effect
    return {
      send: () => api.change(seen, body),
      isRecordedAs: (recorded) =>
        contains(recorded, body) && Object.keys(recorded).every((name) => name in body),
      restsOn: (now) => [
        pick(now, Object.keys(change)),
        Object.entries(typed).map(([name, fields]) => pick(now[name], Object.keys(fields))),
        "end" in change && now.ended_at,
      ],
      warnings: () => warningsFor(seen, body),
    };
  }

  const { min, max, cap, window_seconds } = rewardParts;
  const content = [
    description.element,
    section("Goal and policy", elementsOf(policy, halfLife)),
    section("Reward", elementsOf(window_seconds, cap), pair(min, max)),
    section("Metrics and guardrails", metrics.element),
    section("Ending", end.element),
    section("Log and access", elementsOf(...Object.values(otherSettings))),
  ];
  return { content, plan: editing(experiment, editOf) };
}

// The service replaces a policy and an ending whole, so the fields that were not typed in are filled in here.

function changedPolicy(present, atFirst, typed) {
  const isSameKind = present.name === atFirst.name && present.name === typed.name;
  if (isSameKind) return { ...present, ...differences(atFirst, typed) };
  return { ...typed, ...pick(present, ["half_life_seconds", "follow_changes"]) };
}

function changedEnd(present, atFirst, typed) {
  const end = { ...NO_END, ...present, ...differences(atFirst ?? NO_END, typed ?? NO_END) };
  return Object.values(end).some(Boolean) ? end : null;
}

/** A metric that someone has removed meanwhile would be added afresh, so it needs all of its fields. */
function changedMetrics(present, atFirst, typed) {
  const completed = ([name, fields]) =>
    fields && !Object.hasOwn(present, name) ? [name, { ...atFirst[name], ...fields }] : [name, fields];
  return Object.fromEntries(Object.entries(typed).map(completed));
}

/** The fields of `wanted` that would change `actual`. A revision records only those. */
function notYetIn(actual, wanted) {
  const isNew = ([name, value]) => !contains(Object.hasOwn(actual, name) ? actual[name] : null, value);
  return Object.fromEntries(Object.entries(wanted).filter(isNew));
}
