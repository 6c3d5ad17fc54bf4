// Headline numbers, as the items of a description list.

import { h } from "../dom.js";
import { count, signed, signedPercent, UNKNOWN } from "../format.js";

export function figure(title, value, aside, note) {
  return h(
    "div.figure",
    {},
    h("dt", {}, title),
    h("dd.value", {}, value, h("small", {}, aside)),
    note && h("dd.note", {}, note),
  );
}

function signClass(low, high) {
  if (low > 0) return "good";
  return high < 0 ? "bad" : null;
}

/** Show a gain with its interval, or `whyUnknown` while there is no gain to show. */
export function gainFigure(title, gain, whyUnknown) {
  if (gain?.total == null) return figure(title, UNKNOWN, null, whyUnknown);
  const { total, low, high, relative, left_out } = gain;
  const caveat = low <= 0 && high >= 0 ? ", so it could be chance" : "";
  const omission = left_out ? ` It leaves out ${count(left_out)} whose gain cannot be told.` : "";
  return figure(
    title,
    h("span", { class: signClass(low, high) }, signed(total)),
    relative !== null && signedPercent(relative),
    `Between ${signed(low)} and ${signed(high)}${caveat}.${omission}`,
  );
}
