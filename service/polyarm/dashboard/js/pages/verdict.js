// The report's verdict, with what the experiment has earned and what is still at stake.

import { address } from "../address.js";
import { h, update } from "../dom.js";
import { rewardFormat, UNKNOWN } from "../format.js";
import { figure, gainFigure } from "./figures.js";

const RISK = "The most that shipping the leader could cost per decision";

const differsBySegment = ({ context }) => new Set(context?.segments.map(({ best }) => best)).size > 1;
const isWon = (report) => report.winner !== null && !differsBySegment(report);

export function verdictCard(refreshNow) {
  const element = h("section.card.verdict", { "aria-label": "Verdict" });

  function chooseVersus({ target }) {
    address.set({ versus: target.value });
    refreshNow();
  }

  function show(view) {
    element.toggleAttribute("data-won", isWon(view.report));
    element.toggleAttribute("data-pinned", view.experiment.pinned_arm !== null);
    update(element, headline(view), gainAndRisk(view, chooseVersus));
  }

  return { element, show };
}

function title({ ended_at }, report) {
  if (ended_at) return isWon(report) ? "Ended with a winner" : "Ended";
  if (differsBySegment(report)) return "The best arm depends on the visitor";
  return isWon(report) ? "There is a winner" : "Undecided";
}

function headline({ experiment, report, controls }) {
  const isPinned = experiment.pinned_arm !== null;
  return h(
    "div.ruling",
    {},
    h("span.emblem", { "aria-hidden": "true" }),
    h("div", {}, h("h2", {}, title(experiment, report)), h("p", {}, report.summary)),
    isPinned ? controls?.unpin() : isWon(report) && controls?.pin(report.winner, "Pin the winner"),
  );
}

function gainAndRisk({ experiment, report, label }, onchange) {
  const { gain, leader, risk } = report;
  const option = (value, text) =>
    h("option", { value, selected: value === address.text("versus"), "data-key": value }, text);
  const versus = h(
    "select",
    { "aria-label": "Gain against", onchange },
    option("", "an even split"),
    experiment.arms.map(({ name }) => option(name, label(name))),
  );
  const riskNote = differsBySegment(report) ? `${RISK}, besides what context earns.` : `${RISK}.`;
  return h(
    "dl.stakes",
    {},
    gainFigure(["Gain against ", versus], gain, "The extra reward earned. It cannot be told so far."),
    figure("Leader", leader === null ? UNKNOWN : h("bdi.leader", { title: leader }, label(leader))),
    figure("Risk", rewardFormat(experiment.reward).gap(risk), null, riskNote),
  );
}
