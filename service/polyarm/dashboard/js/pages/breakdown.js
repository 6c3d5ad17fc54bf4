// The arms compared within groups of visitors or between dates. It reads the log, so it runs only on request.

import { api, ApiError } from "../api.js";
import { h, update } from "../dom.js";
import { count, date, dateTime, plural, quoted } from "../format.js";
import { Readings } from "./readings.js";

const FEW_ARMS = 6;

export function breakdownCard(id) {
  const fields = h("datalist", { id: "breakdown-fields" });
  const by = h("input", { list: fields.id, placeholder: "All visitors together", autocapitalize: "none" });
  const [metric, first, last] = [h("select"), h("input", { type: "date" }), h("input", { type: "date" })];
  const labelled = (text, control) => h("label", {}, h("small", {}, text), control);
  const measure = labelled("Measure", metric);
  const submit = h("button", {}, "Compare");
  const result = h("div.groups", { "aria-live": "polite" });
  const form = h("form", { onsubmit }, labelled("Split by field", by), fields, measure, labelled("First day", first), labelled("Last day", last), submit);
  let view;

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaBusy) return;
    const question = { by: by.value.trim(), metric: metric.value, first: first.value, last: last.value };
    const say = (selector, words) => update(result, h(selector, {}, words));
    if (first.value && last.value && first.valueAsNumber > last.valueAsNumber)
      return say("p.problem", "The first day is after the last.");
    submit.ariaBusy = "true";
    say("p.muted", "Reading the log. That can take some seconds.");
    try {
      update(result, answer(await api.breakdown(id, queryOf(question)), question, view));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      say("p.problem", error.message);
    } finally {
      submit.ariaBusy = null;
    }
  }

  function show(latest) {
    view = latest;
    const { known = [], unused = [] } = view.report.context ?? {};
    const metrics = Object.keys(view.experiment.metrics);
    const option = (value, text) => h("option", { value, "data-key": value }, text);
    update(fields, [...new Set([...known, ...unused].map(({ name }) => name))].map((name) => option(name)));
    update(metric, option("", "The reward"), metrics.map((name) => option(name, name)));
    measure.hidden = !metrics.length;
  }

  const summary = h("summary", {}, h("h2", {}, "Look closer"), h("span.muted", {}, "Compare the arms by kind of visitor, or between dates"));
  return { element: h("details.card.breakdown", {}, summary, form, result), show };
}

/** The start of a day such as "2027-01-31", or of one so many days later, in the browser's time zone. */
function startOf(day, daysLater = 0) {
  const [year, month, number] = day.split("-").map(Number);
  return new Date(year, month - 1, number + daysLater);
}

function queryOf({ by, metric, first, last }) {
  return { by, metric, since: first && startOf(first).toISOString(), until: last && startOf(last, 1).toISOString() };
}

function answer({ groups, note }, question, view) {
  const { by, metric, first, last } = question;
  const filled = groups.filter((group) => group.decisions > 0);
  if (!filled.length) return h("p.muted", {}, "There are no decisions to compare in that time. ", note);
  if (by && filled.every((group) => group.value === null))
    return h("p.muted", {}, `None of these decisions has a field named ${quoted(by)}. Letter case matters.`);
  const asked = [
    metric ? quoted(metric) : "The reward",
    by && `by ${quoted(by)}`,
    first && `from ${date(startOf(first))}`,
    last && `through ${date(startOf(last))}`,
  ];
  return [
    h("p.muted", {}, `${asked.filter(Boolean).join(" ")}, as read on ${dateTime(Date.now())}. `, note),
    filled.map((group) => groupBlock(group, question, view)),
  ];
}

function groupName({ value, is_rest }, by) {
  if (!by) return "All visitors";
  if (is_rest) return `Any other ${by}`;
  if (value === null) return `No ${by} given`;
  return `${by}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
}

function groupBlock(group, { by, metric }, { experiment, palette, label }) {
  const measure = experiment.metrics[metric] ?? experiment.reward;
  const readings = new Readings(group.arms, measure, group.winner);
  const direction = measure.better === "lower" ? -1 : 1;
  const score = (name) => (readings.value(name) === null ? -Number.MAX_VALUE : direction * readings.value(name));
  const names = group.arms.map((arm) => arm.name).sort((a, b) => score(b) - score(a));
  const shown = names.slice(0, FEW_ARMS);
  const interval = readings.drawing(shown);
  const line = (name) =>
    h(
      "li",
      { style: palette.style(name) },
      h("bdi.arm", { title: name }, label(name)),
      h("div.reading", {}, readings.cell(name), interval(name)),
    );
  const verdict = group.winner === null ? "No clear winner" : `${quoted(label(group.winner))} wins`;
  return h(
    "section.group",
    {},
    h("h3", {}, h("bdi", {}, groupName(group, by))),
    h("small", {}, h("span", { class: group.winner !== null && "good" }, verdict), ` · ${plural(group.decisions, "decision")}`),
    h("ul.lines", {}, shown.map(line)),
    names.length > shown.length && h("small", {}, `The best ${shown.length} of ${count(names.length)} arms.`),
  );
}
