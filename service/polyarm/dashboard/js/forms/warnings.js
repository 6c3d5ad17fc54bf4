// What a change of settings would do at once, or for good. The user reads this before it is sent.

import { api } from "../api.js";
import { duration, plural, quoted } from "../format.js";
import { excerpt } from "../wording.js";
import { onWidening } from "./measure.js";

/** Return sentences, and false in place of any that does not apply. `change` is a PATCH's body. */
export async function warningsFor(experiment, change) {
  const { reward, ended_at, pinned_arm } = experiment;
  const age = (Date.now() - Date.parse(experiment.created_at)) / 1_000;
  return [
    change.end &&
      ended_at &&
      `It has ended. A new ending unpins ${quoted(excerpt(pinned_arm))}, and it runs again.`,
    change.end && (await onEnding(experiment, change.end, age)),
    onWidening("The reward's range", reward, { ...reward, ...change.reward }),
    ...Object.entries(change.metrics ?? {}).map(([name, fields]) => onMetric(experiment, name, fields)),
    change.keep_seconds &&
      change.keep_seconds < Math.min(age, experiment.keep_seconds ?? Infinity) &&
      `Decisions older than ${duration(change.keep_seconds)} will be deleted from the log now, for good.`,
  ];
}

async function onEnding({ id }, { on_winner, after_seconds, after_decisions }, age) {
  const atOnce = "so it will end at once, and one arm will be pinned.";
  if (after_seconds && after_seconds <= age)
    return `It is more than ${duration(after_seconds)} old, ${atOnce}`;
  if (after_decisions) {
    const { decisions, in_log, excluded } = await api.checkpoint(id);
    const made = decisions + in_log - excluded;
    if (made >= after_decisions) return `It has made ${plural(made, "decision")} already, ${atOnce}`;
  }
  const winner = on_winner ? (await api.report(id)).winner : null;
  return (
    winner !== null && `${quoted(excerpt(winner))} has won already, so it may soon end with that arm pinned.`
  );
}

function onMetric({ metrics }, name, fields) {
  if (!Object.hasOwn(metrics, name)) return false;
  if (fields === null) return `The results for ${quoted(name)} will be deleted for good.`;
  return onWidening(`The range of ${quoted(name)}`, metrics[name], { ...metrics[name], ...fields });
}
