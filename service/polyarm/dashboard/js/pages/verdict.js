// The report's verdict, with what the experiment has earned and what is still at stake.

import { address } from "../address.js";
import { h, update } from "../dom.js";
import { rewardFormat, UNKNOWN } from "../format.js";
import { figure, gainFigure } from "./figures.js";

export function verdictCard(refreshNow) {
  const element = h("section.card.verdict", { "aria-label": "Verdict" });

  function onchange({ target }) {
    address.set({ versus: target.value });
    refreshNow();
  }

  function show({ experiment, report, controls, label }) {
    const { pinned_arm, ended_at, reward, arms } = experiment;
    const { winner, leader, risk, gain, summary, context } = report;
    const isSplit = new Set(context?.segments.map((segment) => segment.best)).size > 1;
    const isWon = winner !== null && !isSplit;
    const title = isSplit ? "The best arm depends on the visitor" : isWon ? "There is a winner" : "Undecided";
    const action = pinned_arm !== null ? controls?.unpin() : isWon && controls?.pin(winner, "Pin the winner");
    const option = (value, text) =>
      h("option", { value, selected: value === address.text("versus"), "data-key": value }, text);
    const versus = h(
      "select",
      { "aria-label": "Gain against", onchange },
      option("", "an even split"),
      arms.map(({ name }) => option(name, label(name))),
    );
    element.toggleAttribute("data-won", isWon);
    element.toggleAttribute("data-pinned", pinned_arm !== null);
    update(
      element,
      h(
        "div.ruling",
        {},
        h("span.emblem", { "aria-hidden": "true" }),
        h(
          "div",
          {},
          h("h2", {}, ended_at ? `Ended${isWon ? " with a winner" : ""}` : title),
          h("p", {}, summary),
        ),
        action,
      ),
      h(
        "dl.stakes",
        {},
        gainFigure(["Gain against ", versus], gain, "The extra reward earned. It is not known yet."),
        figure("Leader", leader === null ? UNKNOWN : h("bdi.leader", { title: leader }, label(leader))),
        figure(
          "Risk",
          rewardFormat(reward).gap(risk),
          null,
          "The most that shipping the leader could cost per decision.",
        ),
      ),
    );
  }

  return { element, show };
}
