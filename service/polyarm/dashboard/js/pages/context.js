// What the report has found about visitors' contexts, and a way to try one.

import { api } from "../api.js";
import { cardHead, h, update } from "../dom.js";
import { formatProbability, count, rewardFormat, share } from "../format.js";
import { field, textArea } from "../forms/fields.js";
import { showProblem } from "../forms/problems.js";
import { Submission } from "../forms/submission.js";
import { readContext } from "../forms/parsing.js";
import { bar } from "../table.js";

const FEW = 8;

export function contextCard(id) {
  const findings = h("div.findings");
  const preview = previewForm(id);
  const element = h(
    "section.card.context",
    { "aria-label": "Context" },
    cardHead("Who gets what"),
    h("div.columns", {}, findings, preview.element),
  );

  function show(view) {
    const { context } = view.report;
    element.hidden = !context && !preview.isInUse();
    update(findings, segmentList(context?.segments ?? [], view), fieldList(context?.fields ?? [], view), unusedList(context?.unused ?? []));
    preview.show(view);
  }

  return { element, show };
}

const armName = (name, { palette, label }) =>
  h("bdi.arm", { style: palette.style(name), title: name }, label(name));

function listOf(title, hint, items) {
  return h(
    "div",
    {},
    h("h3", {}, title),
    h("small", {}, hint),
    h("ul.lines", { "aria-label": title }, items),
  );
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

/** The "Try a visitor" form, which shows what a select would choose from for a typed context. */
function previewForm(id) {
  // A context may be personal, so the draft is kept with the tab's history and not in the address.
  const oninput = () => history.replaceState({ context: input.value }, "");
  const input = textArea(history.state?.context ?? "", { class: "code", spellcheck: "false", oninput });
  const context = field("context", "Try a visitor", input, {
    hint: "A field on each line, or the JSON that your code sends. Nothing is stored.",
    parse: readContext,
  });
  const [problem, result] = [h("p.problem", { role: "alert" }), h("div")];
  const submit = h("button", {}, "Try");
  const submission = new Submission(draw);
  let view, arms;

  function onsubmit(event) {
    event.preventDefault();
    arms = null;
    submission.start(() => {
      const typed = context.read();
      async function send(signal) {
        const preview = await api.preview(id, typed);
        signal.throwIfAborted();
        arms = preview.arms.toSorted((a, b) => b.probability - a.probability || b.estimate - a.estimate);
      }
      return { send };
    });
  }

  function draw() {
    submit.ariaBusy = submission.isBusy ? "true" : null;
    showProblem(element, problem, submission.error);
    update(result, arms && previewList(arms, view));
  }

  const element = h("form.fields", { onsubmit }, context.element, h("div", {}, submit), problem, result);
  return {
    element,
    isInUse: () => Boolean(input.value),
    show(latest) {
      view = latest;
      const names = view.report.context?.fields.slice(0, 3).map(({ name }) => `${name}: …`);
      input.placeholder = names?.join("\n") || "device: ios";
    },
  };
}

function previewList(arms, view) {
  const format = rewardFormat(view.experiment.reward).value;
  const line = ({ name, estimate, probability }) =>
    h(
      "li",
      { style: view.palette.style(name) },
      h("span", {}, armName(name, view), h("small", {}, `Estimate ${format(estimate)}`)),
      h("span", {}, bar(probability), h("small", {}, `${formatProbability(probability)} chance`)),
    );
  const hint = arms.length > FEW && `The likeliest ${FEW} of ${count(arms.length)} arms.`;
  return listOf("This visitor would get", hint, arms.slice(0, FEW).map(line));
}
