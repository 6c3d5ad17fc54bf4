// An arm's value with its interval, as the arms, the metrics and a breakdown all show it.

import { h } from "../dom.js";
import { rewardFormat } from "../format.js";

// An interval says too little if it is this many times the largest value, or this share of the whole range.
const TIMES_THE_VALUE = 2;
const SHARE_OF_RANGE = 0.75;

/** The values of a reward or a metric, each {name, value, low, high}. `winner` always keeps its figure. */
export class Readings {
  #byName;
  #format;
  #widest;
  #winner;

  constructor(entries, measure, winner = null) {
    const { min, max, guardrail } = measure;
    // An interval that is wide beside a rare event's rate may still tell much beside its limit.
    const values = [...entries.map(({ value }) => value), guardrail?.max ?? null].filter((value) => value !== null);
    const largest = Math.max(0, ...values.map((value) => Math.abs(value - (min ?? 0))));
    const range = (max ?? Infinity) - (min ?? -Infinity);
    this.#byName = new Map(entries.map((entry) => [entry.name, entry]));
    this.#format = rewardFormat(measure).value;
    this.#widest = Math.min(TIMES_THE_VALUE * largest || Infinity, SHARE_OF_RANGE * range);
    this.#winner = winner;
  }

  /** The arm's value, or null if there is none that is worth showing. */
  value(name) {
    const { value = null, low, high } = this.#byName.get(name) ?? {};
    return name !== this.#winner && high - low > this.#widest ? null : value;
  }

  /** The arm's figure above its interval, or words in their place. `otherwise` goes under "Not compared yet". */
  cell(name, otherwise = null) {
    const entry = this.#byName.get(name);
    const lines = (headline, detail) => [headline, h("small", {}, detail)];
    const words = (text) => h("span.headline.muted.words-instead", {}, text);
    if (entry?.value == null) return lines(words("Not compared yet"), otherwise);
    const { value, low, high } = entry;
    return lines(
      this.value(name) === null ? words("Too uncertain") : h("span.headline", {}, this.#format(value)),
      low === null ? "a rough figure" : `${this.#format(low)} to ${this.#format(high)}`,
    );
  }

  /** Return a function that draws an arm's interval, on one scale for these arms. */
  drawing(names) {
    const known = names.map((name) => this.#byName.get(name)).filter((entry) => entry?.low != null);
    const lowest = Math.min(...known.map((entry) => entry.low));
    const highest = Math.max(...known.map((entry) => entry.high));
    const at = (value) => (highest > lowest ? (value - lowest) / (highest - lowest) : 0.5);
    return (name) => {
      const { low, value, high } = this.#byName.get(name) ?? {};
      return low != null && h("div.interval", { style: `--low: ${at(low)}; --value: ${at(value)}; --high: ${at(high)}` });
    };
  }
}
