// "Try a visitor": what a select would choose from, for a context that is chosen or typed.

import { api } from "../api.js";
import { button, h, update } from "../dom.js";
import { count, formatProbability, quoted, rewardFormat } from "../format.js";
import { showProblem } from "../forms/problems.js";
import { asText, choosingPart, doubtsAbout, typingPart } from "../forms/visitor.js";
import { isSame } from "../json.js";
import { bar } from "../table.js";
import { excerpt } from "../wording.js";
import { armName, FEW, listOf } from "./lines.js";

export function visitorForm(id) {
  // A context may be personal, so the draft is kept with the tab's history and not in the address.
  const draft = { text: "", chosen: {}, isTyping: false, ...history.state?.visitor };
  const typing = typingPart(draft.text, () => findings().known);
  const choices = h("div.fields");
  const submit = h("button", {}, "Try");
  const toggle = button("", switchWay, { class: "quiet" });
  const [problem, result] = [h("p.problem", { role: "alert" }), h("div")];
  const element = h(
    "form.fields.visitor",
    { onsubmit, oninput, "aria-label": "Try a visitor" },
    h(
      "div",
      {},
      h("h3", {}, "Try a visitor"),
      h("small", {}, "See what someone would get. Nothing is stored."),
    ),
    choices,
    typing.element,
    h("div.row", {}, submit, toggle),
    problem,
    result,
  );
  let view, choosing, offered;
  let question = null; // {context, isWaiting}, from a press of Try until the form changes

  const findings = () => view.report.context ?? { known: [], unused: [] };
  const isTyping = () => draft.isTyping || !offered.length;

  function oninput() {
    draft.text = typing.input.value;
    try {
      draft.chosen = choosing.read() ?? {};
    } catch {
      // A number is half typed. Try will say so if it stays that way.
    }
    history.replaceState({ visitor: draft }, "");
    question = null;
    showAnswer(null);
  }

  function switchWay() {
    draft.isTyping = !draft.isTyping;
    oninput();
    drawFields();
  }

  function onsubmit(event) {
    event.preventDefault();
    showAnswer(null);
    try {
      question = { context: (isTyping() ? typing : choosing).read(), isWaiting: false };
      submit.ariaBusy = "true";
      ask(question);
    } catch (error) {
      showAnswer(null, error);
    }
  }

  async function ask(asked) {
    asked.isWaiting = true;
    try {
      const { arms } = await api.preview(id, asked.context);
      if (asked === question) showAnswer(answer(arms, asked.context, findings(), view));
    } catch (error) {
      if (asked !== question) return;
      if (error.isRefusal) question = null;
      showAnswer(null, error);
    } finally {
      asked.isWaiting = false;
    }
  }

  function showAnswer(content, error = null) {
    submit.ariaBusy = null;
    showProblem(element, problem, error);
    update(result, content);
  }

  function drawFields() {
    // New controls would take the focus, or close an open menu.
    const { known } = findings();
    if (!isSame(known, offered) && !choices.contains(document.activeElement)) {
      [offered, choosing] = [known, choosingPart(known, draft.chosen)];
      choices.replaceChildren(...h("div", {}, choosing.element).children);
    }
    [choices.hidden, typing.element.hidden, toggle.hidden] = [isTyping(), !isTyping(), !offered.length];
    toggle.textContent = isTyping() ? "Choose from lists instead" : "Type or paste instead";
  }

  function show(latest) {
    view = latest;
    // Someone who has started to type keeps their field when the first lists arrive.
    draft.isTyping ||= !offered?.length && Boolean(draft.text) && !Object.keys(draft.chosen).length;
    drawFields();
    // The answer follows the experiment, as it learns and as it is edited.
    if (question && !question.isWaiting) ask(question);
  }

  return { element, show, isInUse: () => Boolean(draft.text) };
}

function answer(arms, context, findings, view) {
  const { reward, pinned_arm, ranked } = view.experiment;
  const format = rewardFormat(reward).value;
  const line = ({ name, estimate, probability }) =>
    h(
      "li",
      { style: view.palette.style(name) },
      h("span", {}, armName(name, view), h("small", {}, `Expected reward ${format(estimate)}`)),
      h(
        "span",
        {},
        bar(probability),
        h("small", {}, `${formatProbability(probability)} chance to be chosen`),
      ),
    );
  const likeliest = arms.toSorted((a, b) => b.probability - a.probability || b.estimate - a.estimate);
  const fields = Object.entries(context ?? {}).map(([name, value]) => `${name}: ${excerpt(asText(value))}`);
  const hint = [
    h("bdi", {}, fields.length ? `For ${fields.join(", ")}.` : "For a visitor of whom nothing is known."),
    pinned_arm !== null && ` ${quoted(view.label(pinned_arm))} is pinned, so everyone gets it.`,
    arms.length > FEW && ` The likeliest ${FEW} of ${count(arms.length)} arms.`,
  ];
  const title = ranked ? "First in this visitor's list" : "This visitor would get";
  return [
    doubtsAbout(context, findings)
      .slice(0, FEW)
      .map((doubt) => h("p.status", {}, doubt)),
    listOf(title, hint, likeliest.slice(0, FEW).map(line)),
  ];
}
