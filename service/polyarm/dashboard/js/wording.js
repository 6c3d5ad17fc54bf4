// An experiment's policy, reward, metrics and ending, in words.

import { duration, isRate, precise, percent, plural, quoted } from "./format.js";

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

/** Word how a metric is judged, as in "lower is better, stops an arm above 2%". */
export function metricSummary(metric) {
  const { max = null, min = null, retry_after_seconds } = metric.guardrail ?? {};
  const limit = isRate(metric) ? percent : precise;
  return [
    `${metric.better} is better`,
    max !== null && `stops an arm above ${limit(max)}`,
    min !== null && `stops an arm below ${limit(min)}`,
    retry_after_seconds && `tries it again after ${duration(retry_after_seconds)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** Word a change to the metrics, which has each one's new settings, or null for one that was removed. */
export function metricChanges(metrics) {
  return Object.entries(metrics).map(([name, metric]) => {
    if (metric === null) return `Removed the metric ${quoted(name)}`;
    const details = [
      metricSummary(metric),
      !isRate(metric) && `values ${rewardRange(metric)}`,
      metric.cap !== null && `cap ${precise(metric.cap)}`,
      metric.public && "open to public keys",
    ];
    return `Set the metric ${quoted(name)}: ${details.filter(Boolean).join(", ")}`;
  });
}

/** Name who made a revision. */
export function author(by) {
  if (by === "polyarm") return "Polyarm itself";
  return by === "local" ? "Someone" : by;
}

/** Cut a user's text to fit in a sentence. */
export function excerpt(text, room = 60) {
  const letters = [...text];
  return letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : text;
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
