// An experiment's policy, reward and ending, in words.

import { duration, precise, percent, plural } from "./format.js";

export const POLICY_NAMES = {
  med: "MED",
  thompson: "Thompson",
  epsilon_greedy: "Epsilon-greedy",
  ucb1: "UCB1",
  race: "Race",
};

const NO_FLOOR = { min_probability: 0, prove: false };

/** What someone can want from an experiment, and the policy that serves it. */
export const GOALS = {
  prove: {
    label: "Earn, and prove it",
    hint: "Favours the best arm, and tries the others enough to name a winner and tell its gain.",
    policy: { name: "med", ...NO_FLOOR, prove: true },
  },
  earn: {
    label: "Earn the most",
    hint: "Leaves weak arms as early as it can. It may never name a winner, or tell its gain.",
    policy: { name: "med", ...NO_FLOOR },
  },
  race: {
    label: "Find the winner fastest",
    hint: "Spends the traffic on telling the arms apart, whatever that earns.",
    policy: { name: "race", ...NO_FLOOR },
  },
  even: {
    label: "Split evenly",
    hint: "A plain A/B test.",
    policy: { name: "epsilon_greedy", ...NO_FLOOR, epsilon: 1, halve_after: null },
  },
};

/** The name of the goal that a policy matches, or undefined. Zero, false and null all count as unset. */
export function goalOf(policy) {
  const isMet = ([field, value]) => (policy[field] || null) === (value || null);
  return Object.keys(GOALS).find((goal) => Object.entries(GOALS[goal].policy).every(isMet));
}

export function policyName(policy) {
  const method = POLICY_NAMES[policy.name] ?? policy.name;
  return GOALS[goalOf(policy)]?.label ?? (policy.epsilon ? `${method} ${percent(policy.epsilon)}` : method);
}

export function policyBadges(policy) {
  return [
    policyName(policy),
    policy.min_probability > 0 && `Floor ${percent(policy.min_probability)}`,
    policy.prove && !goalOf(policy) && "Proving",
    policy.follow_changes === false && "Ignores changes",
    policy.half_life_seconds && `Half-life ${duration(policy.half_life_seconds)}`,
  ].filter(Boolean);
}

export function rewardRange({ min, max }) {
  if (min === null) return max === null ? "any number" : `up to ${precise(max)}`;
  return max === null ? `${precise(min)} or more` : `${precise(min)} to ${precise(max)}`;
}

export function endConditions({ on_winner, after_seconds, after_decisions }) {
  return [
    on_winner && "on a winner",
    after_seconds && `after ${duration(after_seconds)}`,
    after_decisions && `after ${plural(after_decisions, "decision")}`,
  ]
    .filter(Boolean)
    .join(" or ");
}

const setTo = (what, value, none) => (value === null ? none : `Set ${what} to ${precise(value)}`);

const REWARD_CHANGES = {
  min: (min) => setTo("the lowest reward", min, "Removed the lowest reward"),
  max: (max) => setTo("the highest reward", max, "Removed the highest reward"),
  cap: (cap) => setTo("the cap", cap, "Removed the cap"),
  window_seconds: (seconds) => `Set the window to ${duration(seconds)}`,
};

/** Word a change to some of the reward's fields, with a phrase for each. */
export const rewardChanges = (change) => phrases(REWARD_CHANGES, change);

/** Word each field of `change` with the function of that name in `table`, which also gets `detail`. */
export function phrases(table, change, detail) {
  return Object.keys(table).flatMap((name) => (name in change ? table[name](change[name], detail) : []));
}
