// What the report has found about visitors' contexts, and a way to try one.

import { cardHead, h, update } from "../dom.js";
import { rewardFormat, share } from "../format.js";
import { bar } from "../table.js";
import { armName, FEW, listOf } from "./lines.js";
import { visitorForm } from "./visitor.js";

export function contextCard(id) {
  const findings = h("div.findings");
  const preview = visitorForm(id);
  const element = h(
    "section.card.context",
    { "aria-label": "Context" },
    cardHead("Who gets what"),
    h("div.columns", {}, findings, preview.element),
  );

  function show(view) {
    const { context } = view.report;
    element.hidden = !context && !preview.isInUse();
    const { segments = [], fields = [], unused = [] } = context ?? {};
    update(findings, segmentList(segments, view), fieldList(fields, view), unusedList(unused));
    preview.show(view);
  }

  return { element, show };
}

function segmentList(segments, view) {
  const line = ({ when, share: part, best }) =>
    h(
      "li",
      {},
      h("span", {}, h("bdi", {}, when), h("small", {}, `${share(part)} of visitors`)),
      armName(best, view),
    );
  return listOf(
    "Best arm",
    !segments.length && "No group of visitors has a best arm of its own so far.",
    segments.map(line),
  );
}

function fieldList(fields, { experiment }) {
  const format = rewardFormat(experiment.reward).gap;
  const line = ({ name, importance }) =>
    h(
      "li",
      {},
      h("bdi", {}, name),
      h("span", {}, bar(importance / (fields[0].importance || 1)), h("small", {}, format(importance))),
    );
  const hint = fields.length ? "The reward that each decision would lose without the field." : "None so far.";
  return listOf("Fields that matter", hint, fields.slice(0, FEW).map(line));
}

function unusedList(unused) {
  const line = ({ name, reason }) => h("li", {}, h("bdi", {}, name), h("small", {}, reason));
  const hint = "They are sent, but nothing can be learned from them.";
  return unused.length > 0 && listOf("Unused fields", hint, unused.slice(0, FEW).map(line));
}
