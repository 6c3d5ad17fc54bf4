// The ways to average an arm's rewards over time. Each turns its {count, value} by period into a line.

import { sum } from "../format.js";

// A recent average takes in periods until it has this many decisions, and about this many rewards.
const ENOUGH_DECISIONS = 100;
const ENOUGH_REWARDS = 100;

export const MEANS = {
  recent: { label: "Recent average", line: recentMean },
  period: { label: "Each period", line: (byPeriod) => byPeriod.map((entry) => entry.value) },
  running: { label: "Since the start", line: (byPeriod) => pooledMean(byPeriod, Infinity, []) },
};

/** `restarts` has the indexes of the periods from which the arm was found to have changed. */
function recentMean(byPeriod, arm, restarts) {
  const decisionsPerReward = sum(byPeriod, (entry) => entry.count) / (arm.rewards || Infinity);
  const line = pooledMean(byPeriod, Math.max(ENOUGH_DECISIONS, ENOUGH_REWARDS * decisionsPerReward), restarts);
  // The line goes on through one period without the arm, but not through a time when it was switched off.
  const isShown = (index) => byPeriod[index]?.selections > 0;
  return line.map((value, index) => (isShown(index) || isShown(index - 1) ? value : null));
}

/** For each period, the mean of the fewest periods up to it that have `enough` decisions. */
function pooledMean(byPeriod, enough, restarts) {
  let pool = [];
  return byPeriod.map((entry, index) => {
    if (restarts.includes(index)) pool = [];
    if (entry.count > 0) pool.push(entry);
    let size = sum(pool, ({ count }) => count);
    while (pool.length && size - pool[0].count >= enough) size -= pool.shift().count;
    return size ? sum(pool, ({ count, value }) => count * value) / size : null;
  });
}
