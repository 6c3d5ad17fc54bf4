// The short lists of "Who gets what".

import { h } from "../dom.js";

export const FEW = 8;

export const armName = (name, { palette, label }) =>
  h("bdi.arm", { style: palette.style(name), title: name }, label(name));

export function listOf(title, hint, items) {
  return h(
    "div",
    {},
    h("h3", {}, title),
    h("small", {}, hint),
    h("ul.lines", { "aria-label": title }, items),
  );
}
