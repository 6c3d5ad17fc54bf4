// Headline numbers, as the items of a description list.

import { h } from "../dom.js";
import { isRate, signed, signedPercent } from "../format.js";

const HIGHEST_SCORE = 10;

export function figure(title, value, aside, note) {
  return h(
    "div.figure",
    {},
    h("dt", {}, title),
    value && h("dd", {}, h("span.value", {}, value), " ", h("small", {}, aside)),
    note && h("dd.note", {}, note),
  );
}

/** An answer in words, where a figure would have a number. */
export const inWords = (words) => h("span.words-instead", {}, words);

/** Whether rewards of this range look like ratings. */
export const isScore = ({ min, max }) => min !== null && max !== null && max > 1 && max <= HIGHEST_SCORE;

/** The service knows a reward's range but not its unit, so the unit is told from that. */
function unitOf(range) {
  if (isRate(range)) return "clicks or conversions";
  return isScore(range) ? "points" : "in the reward's unit";
}

/** Show a gain with its unit and interval. One that may as well be a loss gets words, and no figure. */
export function gainFigure(title, gain, range, { remark, whyUnknown }) {
  if (gain?.total == null) return figure(title, inWords("Not known yet"), null, whyUnknown);
  const { total, low, high, relative } = gain;
  const note = (words) => [words, remark].filter(Boolean).join(" ");
  if (Math.abs(total) < 1e-9 * (high - low))
    return figure(title, inWords("No difference"), null, note("The traffic has been shared in just that way."));
  if (low <= 0 && high >= 0) {
    const reach = `It could be anywhere from ${signed(low)} to ${signed(high)} ${unitOf(range)}.`;
    return figure(title, inWords("Too uncertain to tell"), null, note(reach));
  }
  const comparison = relative === null ? "" : `That is ${signedPercent(relative)}. `;
  return figure(
    title,
    h("span", { class: total > 0 ? "good" : "bad" }, signed(total)),
    unitOf(range),
    note(`${comparison}Likely between ${signed(low)} and ${signed(high)}.`),
  );
}
