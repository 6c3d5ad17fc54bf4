// Numbers, times and names for people. The page is in English, and its numbers match the report's summary.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const AMOUNT = { maximumFractionDigits: 2, maximumSignificantDigits: 3, roundingPriority: "morePrecision" };
const ROUGH = { maximumFractionDigits: 0, maximumSignificantDigits: 2, roundingPriority: "morePrecision" };

export const count = formatter({});

/** Write ten million or more as in "12.346M", since all its digits would not fit a phone. */
function compactIfLarge(options) {
  const compact = formatter({ notation: "compact", maximumSignificantDigits: 5, signDisplay: options.signDisplay });
  const full = formatter(options);
  return (number) => (Math.abs(number) < 1e7 ? full : compact)(number);
}

const amount = compactIfLarge(AMOUNT);
/** For a number that the user has set, such as a cap. It keeps more digits than an estimate does. */
export const precise = formatter({ ...AMOUNT, maximumSignificantDigits: 6 });
export const share = formatter({ style: "percent", maximumFractionDigits: 1 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 3 });
export const signed = compactIfLarge({ ...ROUGH, signDisplay: "exceptZero" });
export const signedPercent = formatter({ ...ROUGH, style: "percent", signDisplay: "exceptZero" });
const rate = formatter({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const smallRate = formatter({ style: "percent", maximumSignificantDigits: 2 });
const percentTick = formatter({ style: "percent", maximumSignificantDigits: 6 });
const amountTick = compactIfLarge({ maximumSignificantDigits: 12 });
const rough = formatter(ROUGH);

const UNKNOWN = "–";
export const SECONDS_IN = { second: 1, minute: 60, hour: 3_600, day: 86_400 };

export const sum = (items, amountOf) => items.reduce((total, item) => total + amountOf(item), 0);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const formatProbability = (value) => (value > 0 && value < 0.001 ? "<0.1%" : share(value));

/** Round away floating-point error: 1.1 × 3,600 gives 3,960.0000000000005. */
export const withoutFloatError = (number) => Number(number.toPrecision(12));

/** Quote a name, with Unicode isolates so that right-to-left text cannot reorder the sentence around it. */
export function quoted(name) {
  const isPlain = /^[ -~]*$/.test(name);
  return isPlain ? `“${name}”` : `“\u2068${name.replace(/[\u2066-\u2069]/g, "")}\u2069”`;
}

export const isRate = (reward) => reward.min === 0 && reward.max === 1;

/** Whether an arm's estimate rests on any data. Pending decisions count only if there is a default reward. */
export const isTried = (arm, reward) => arm.n > 0 || (arm.pending > 0 && reward.default !== null);

/** Formatters for a reward, an axis tick and a difference. Rewards from 0 to 1 are written as percentages. */
export function rewardFormat(reward) {
  const orUnknown = (format) => (value) =>
    value == null ? UNKNOWN : format(Math.abs(value) < 1e-12 ? 0 : value);
  if (!isRate(reward)) return { value: orUnknown(amount), tick: amountTick, gap: orUnknown(rough) };
  return {
    value: orUnknown((value) => (value < 0.01 ? smallRate : rate)(value)),
    tick: percentTick,
    gap: orUnknown((value) => `${rough(100 * value)} points`),
  };
}

/** Turn seconds into [number, unit], in the largest unit that needs at most two decimals. */
export function inLargestUnit(seconds) {
  /** @type {[number, string][]} */
  const choices = Object.entries(SECONDS_IN).map(([unit, length]) => [
    withoutFloatError(seconds / length),
    unit,
  ]);
  const hasTwoDecimals = (number) => Number.isInteger(withoutFloatError(100 * number));
  return choices.findLast(([number]) => number >= 1 && hasTwoDecimals(number)) ?? choices[0];
}

export const duration = (seconds) => plural(...inLargestUnit(seconds));

/** A forecast's length of time, in whole units. */
export function roughDuration(seconds) {
  const [unit, length] = Object.entries(SECONDS_IN).findLast(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return plural(Math.max(Math.round(seconds / length), 1), unit);
}

export const date = (time) => new Date(time).toLocaleDateString("en", { dateStyle: "medium" });

const toTheMinute = new Intl.DateTimeFormat("en", {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
});
const toTheSecond = new Intl.DateTimeFormat("en", {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});

export const dateTime = (time) => toTheMinute.format(new Date(time));
export const timeRange = (start, end) =>
  (end - start < 120_000 ? toTheSecond : toTheMinute).formatRange(start, end);
