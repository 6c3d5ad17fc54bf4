// The fields and checks that the reward and each metric have in common: a range, a default and a cap.
// A subject is {place, noun}, such as {place: "reward", noun: "reward"}.

import { h, select, update } from "../dom.js";
import { precise } from "../format.js";
import { rewardRange } from "../wording.js";
import { elementsOf, field, numberField, pair, readAll } from "./fields.js";
import { refuseIf } from "./problems.js";

const RANGES = {
  rate: { min: 0, max: 1, default: 0 },
  amount: { min: 0, max: null, default: 0 },
  rating: { min: 1, max: 5, default: null },
  other: { min: null, max: null, default: null },
};

export function rangeFields({ place, noun }, { min, max, cap }) {
  return {
    min: numberField(`${place}.min`, `Lowest ${noun}`, min, { blank: "No limit" }),
    max: numberField(`${place}.max`, `Highest ${noun}`, max, { blank: "No limit" }),
    cap: numberField(`${place}.cap`, "Cap", cap, {
      blank: "None",
      hint: `A larger ${noun} counts as this much, so that one outlier cannot decide.`,
    }),
  };
}

/** Make the fields for something new to measure. `kinds` has a label for each of RANGES. */
export function newMeasurePart(subject, label, kinds) {
  const { place, noun } = subject;
  const hint = h("span");
  const kind = field(place, label, select(kinds, "rate", { onchange: draw }), { hint });
  const parts = {
    ...rangeFields(subject, { ...RANGES.rate, cap: null }),
    default: numberField(`${place}.default`, "Silence counts as", RANGES.rate.default, {
      blank: "Not counted",
      hint: `For a decision that gets no ${noun}. It cannot be changed later.`,
    }),
  };
  const typedIn = new Set();
  const range = h(
    "div.fields.inset",
    { oninput: ({ target }) => typedIn.add(target) },
    pair(parts.min, parts.max),
    elementsOf(parts.default, parts.cap),
  );
  const isRate = () => kind.read() === "rate";

  function draw() {
    for (const [name, value] of Object.entries(RANGES[kind.read()])) {
      if (!typedIn.has(parts[name].input)) parts[name].input.value = value ?? "";
    }
    range.hidden = isRate();
    update(hint, isRate() && "Each counts as 1, and silence as 0.");
  }

  draw();
  return {
    element: [kind.element, range],
    isRate,
    read: () => (isRate() ? { ...RANGES.rate, cap: null } : readAll(parts)),
  };
}

export const limitsOf = ({ min, max }) => [min ?? -Infinity, max ?? Infinity];

/** Throw a FieldError if the range, the default and the cap do not fit each other. */
export function checkMeasure({ place, noun }, measure) {
  const [low, high] = limitsOf(measure);
  const { default: silence, cap } = measure;
  refuseIf(low >= high, `${place}.max`, `This must be above the lowest ${noun}.`);
  if (silence !== null) {
    refuseIf(
      silence < low || silence > high,
      `${place}.default`,
      `This must lie within the ${noun}s' range.`,
    );
  }
  if (cap !== null) {
    refuseIf(cap <= low, `${place}.cap`, `This must be above the lowest ${noun}, ${precise(low)}.`);
    refuseIf(
      cap < (silence ?? low),
      `${place}.cap`,
      `This must be at least ${precise(silence)}, as silence is.`,
    );
  }
}

/** Throw a FieldError if a box that opens this measure to public keys is ticked, but may not be. */
export function checkPublic(place, { noun }, measure, isPublic) {
  const problem = `This needs a lowest and a highest ${noun}, since anyone could then send one.`;
  refuseIf(isPublic && (measure.min === null || measure.max === null), place, problem);
}

/** Throw a FieldError if the range would narrow. */
export function checkWidened({ place }, old, measure) {
  const [[oldLow, oldHigh], [low, high]] = [limitsOf(old), limitsOf(measure)];
  const problem = (limit) =>
    `The range can only widen, from ${limit === null ? "no limit" : precise(limit)}.`;
  refuseIf(low > oldLow, `${place}.min`, problem(old.min));
  refuseIf(high < oldHigh, `${place}.max`, problem(old.max));
}

/** Return a warning if the range would widen. `whose` begins it, as in "The reward's range". */
export function onWidening(whose, old, measure) {
  const isWider = old.min !== measure.min || old.max !== measure.max;
  const [from, to] = [old, measure].map(rewardRange);
  return isWider && `${whose} will widen from “${from}” to “${to}”. That cannot be undone.`;
}
