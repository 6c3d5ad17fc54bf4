// The fields for metrics and their guardrails. A stored metric is one line until it is opened.

import { button, h, select } from "../dom.js";
import { isRate, precise, withoutFloatError } from "../format.js";
import { differences } from "../json.js";
import { metricSummary } from "../wording.js";
import {
  checkField,
  checkName,
  durationField,
  elementsOf,
  field,
  insist,
  numberField,
  pair,
  readAll,
  section,
} from "./fields.js";
import { checkMeasure, checkPublic, checkWidened, limitsOf, newMeasurePart, rangeFields } from "./measure.js";
import { refuseIf } from "./problems.js";

const MOST_METRICS = 10;
const LONGEST_NAME = 100;
const KINDS = {
  rate: "Yes or no, such as an error",
  amount: "An amount, such as a refund",
  rating: "A rating",
  other: "Another number",
};
const BETTER = { higher: "Higher", lower: "Lower" };
const SIDES = {
  none: "Never stop an arm",
  max: "Stop an arm that is above…",
  min: "Stop an arm that is below…",
};

let subjects = 0;
// A metric's name can be any text, and a new one has none yet, so its fields' place is a number.
const newSubject = () => ({ place: `metrics.${++subjects}`, noun: "value" });

/** Make the part for `metrics`. It reads as each one's changed fields, or null to remove it. */
export function metricsPart(metrics = {}) {
  const stored = Object.entries(metrics).map(([name, metric]) => storedMetricPart(name, metric));
  const added = new Set();
  const list = h("div.fields", {}, elementsOf(...stored));
  const adder = button("Add a metric", add);

  function add() {
    const part = newMetricPart(() => {
      added.delete(part);
      part.element.remove();
      draw();
      adder.focus();
    });
    added.add(part);
    list.append(part.element);
    draw();
    part.element.querySelector("input").focus();
  }

  function draw() {
    list.hidden = !list.children.length;
    adder.hidden = list.children.length >= MOST_METRICS;
    list.dispatchEvent(new Event("input", { bubbles: true })); // the dialog must hear of it, as of typing
  }

  function read() {
    const changes = new Map(stored.map((part) => part.read()));
    for (const part of added) {
      const [name, metric] = part.read();
      refuseIf(changes.has(name), part.placeOfName, "A metric with this name exists.");
      changes.set(name, metric);
    }
    return Object.fromEntries([...changes].filter(([, change]) => !change || Object.keys(change).length));
  }

  draw();
  const note = "Other numbers to compare the arms by. A guardrail stops an arm that does badly on one.";
  return { element: [h("p.muted", {}, note), list, h("div", {}, adder)], read };
}

function storedMetricPart(name, metric) {
  const subject = newSubject();
  const range = rangeFields(subject, metric);
  const judging = judgingParts(subject, metric, () => isRate(metric));
  const remove = checkField(`${subject.place}.remove`, "Remove this metric", false);

  /** @returns {[string, object | null]} */
  function read() {
    if (remove.read()) return [name, null];
    const typed = { ...metric, ...readAll({ ...range, ...judging }) };
    checkWidened(subject, metric, typed);
    checkMetric(subject, typed, isRate(metric));
    return [name, differences(metric, typed)];
  }

  const element = section(
    [h("bdi", {}, name), h("small", {}, metricSummary(metric))],
    elementsOf(judging.better, judging.guardrail),
    section("Range and access", pair(range.min, range.max), elementsOf(range.cap, judging.public)),
    remove.element,
  );
  element.classList.add("metric");
  return { element, read };
}

function newMetricPart(onremove) {
  const subject = newSubject();
  const placeOfName = `${subject.place}.name`;
  const input = h("input", { placeholder: "errors", autocapitalize: "none", autocomplete: "off" });
  const name = field(placeOfName, "Metric's name", input, {
    hint: "Your code sends it like a reward, with this name as its metric.",
    parse: (text) => checkName(text.trim(), "metric", LONGEST_NAME),
    beside: button("Remove", onremove),
  });
  const measure = newMeasurePart(subject, "What it measures", KINDS);
  const judging = judgingParts(subject, { better: null, guardrail: null, public: false }, measure.isRate);

  function read() {
    const [typedName, typed] = [name.read(), { ...measure.read(), ...readAll(judging) }];
    checkMetric(subject, typed, measure.isRate());
    return [typedName, typed];
  }

  const element = h(
    "div.metric.fields",
    { onchange: judging.guardrail.draw },
    elementsOf(name, measure, judging.better, judging.guardrail, judging.public),
  );
  return { element, placeOfName, read };
}

function judgingParts({ place }, metric, isInPercent) {
  // A new metric has no default, since "higher" would be wrong for the commonest, such as errors.
  const menu = select(metric.better ? BETTER : { "": "Choose…", ...BETTER }, metric.better);
  function parse(better) {
    insist(better, "Choose one.");
    return better;
  }
  return {
    better: field(`${place}.better`, "Which is better?", menu, { parse }),
    guardrail: guardrailPart(`${place}.guardrail`, metric.guardrail, isInPercent),
    public: checkField(`${place}.public`, "Public keys may send it", metric.public),
  };
}

function guardrailPart(place, guardrail, isInPercent) {
  const chosen = ["max", "min"].find((side) => guardrail?.[side] != null) ?? "none";
  const side = field(`${place}.side`, "Guardrail", select(SIDES, chosen, { onchange: draw }));
  const unit = h("span.muted", {}, "%");
  const scale = () => (isInPercent() ? 100 : 1);
  const limit = numberField(`${place}.limit`, "Limit", guardrail?.[chosen] ?? null, {
    hint: "For an arm's recent average. A pinned arm and the last active one are never stopped.",
    show: (value) => precise(value * scale()),
    convert: (number) => withoutFloatError(number / scale()),
    beside: unit,
  });
  const retry = durationField(`${place}.retry`, "Try the arm again after", guardrail?.retry_after_seconds, {
    unit: "hour",
    blank: "Never",
  });
  const details = h("div.fields.inset", {}, elementsOf(limit, retry));

  function draw() {
    details.hidden = side.read() === "none";
    unit.hidden = !isInPercent();
  }

  function read() {
    if (details.hidden) return null;
    return { max: null, min: null, [side.read()]: limit.read(), retry_after_seconds: retry.read() };
  }

  draw();
  return { element: [side.element, details], read, draw };
}

function checkMetric(subject, metric, isInPercent) {
  checkMeasure(subject, metric);
  checkPublic(`${subject.place}.public`, subject, metric, metric.public);
  if (!metric.guardrail) return;
  const { max, min } = metric.guardrail;
  const [low, highest] = limitsOf(metric);
  const high = Math.min(highest, metric.cap ?? Infinity);
  const shown = (value) => (isInPercent ? `${precise(100 * value)}%` : precise(value));
  const place = `${subject.place}.guardrail.limit`;
  refuseIf((max ?? min) < low || min === low, place, `No average can be below ${shown(low)}.`);
  refuseIf((max ?? min) > high || max === high, place, `No average can be above ${shown(high)}.`);
}
