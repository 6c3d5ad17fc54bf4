// Numbers and settings in words. The page is in English, and its numbers match the report's summary.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const count = formatter({});
export const share = formatter({ style: "percent", maximumFractionDigits: 1 });
const rate = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const smallRate = formatter({ style: "percent", maximumSignificantDigits: 2 });
const amount = formatter({
  maximumFractionDigits: 2,
  maximumSignificantDigits: 3,
  roundingPriority: "morePrecision",
});
const percentTick = formatter({ style: "percent", maximumSignificantDigits: 6 });
const amountTick = formatter({ maximumSignificantDigits: 12 });

export const UNKNOWN = "–";

export const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const isRate = (reward) => reward.min === 0 && reward.max === 1;

/** Whether an arm's estimate rests on anything. Pending decisions count only where silence has a value. */
export const isTried = (arm, reward) => arm.n > 0 || (arm.pending > 0 && reward.default !== null);

/** How to write an experiment's rewards: as percentages if they run from 0 to 1. */
export function rewardFormat(reward) {
  const dropResidue = (value) => (Math.abs(value) < 1e-12 ? 0 : value);
  const percent = (value) => (value < 0.01 ? smallRate : rate)(value);
  const [value, tick] = isRate(reward) ? [percent, percentTick] : [amount, amountTick];
  return { value: (number) => (number == null ? UNKNOWN : value(dropResidue(number))), tick };
}

export function duration(seconds) {
  const units = Object.entries({ day: 86_400, hour: 3_600, minute: 60 });
  const [unit, length] = units.find(([, length]) => seconds % length === 0) ?? ["second", 1];
  return plural(seconds / length, unit);
}

export function rewardRange({ min, max }) {
  if (min === null) return max === null ? "any number" : `up to ${amount(max)}`;
  return max === null ? `${amount(min)} or more` : `${amount(min)} to ${amount(max)}`;
}

const POLICY_NAMES = {
  epsilon_greedy: "Epsilon-greedy",
  ucb1: "UCB1",
  thompson: "Thompson",
  med: "MED",
  race: "Race",
};

export function policyName({ name, epsilon, halve_after }) {
  if (epsilon === 1 && !halve_after) return "Even split";
  return (POLICY_NAMES[name] ?? name) + (epsilon === undefined ? "" : ` ${epsilon}`);
}

export function date(time) {
  return new Date(time).toLocaleDateString("en", { dateStyle: "medium" });
}
