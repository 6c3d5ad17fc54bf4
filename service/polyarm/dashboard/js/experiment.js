// An experiment's page: the verdict, then the arms, their history, and code to call it with.

import { api } from "./api.js";
import { armsCard } from "./arms.js";
import { controlsFor } from "./controls.js";
import { button, h, update } from "./dom.js";
import { openExportDialog } from "./export.js";
import { count, duration, isTried, policyName, rewardFormat, rewardRange, share, sum } from "./format.js";
import { historyCards } from "./history.js";
import { Palette } from "./palette.js";
import { snippetBox, usageSnippets } from "./snippets.js";

export function experimentPage(id, { canEdit, refreshNow }) {
  const controls = canEdit ? controlsFor(id, refreshNow) : null;
  const palette = new Palette();
  const overview = h("div.stack");
  const arms = armsCard(palette, controls);
  const history = historyCards(palette);
  const snippets = snippetBox();
  const usage = h(
    "section.card",
    {},
    h("div.card-head", {}, h("h2", {}, "Use it from your code")),
    snippets.element,
  );

  async function refresh() {
    const [experiment, report, { periods }] = await Promise.all([
      api.experiment(id),
      api.report(id),
      api.timeline(id),
    ]);
    palette.assign(experiment.arms);
    update(overview, heading(experiment), verdict(experiment, report, controls), totals(experiment));
    arms.show(experiment, report);
    history.show(experiment, periods);
    snippets.show(usageSnippets(experiment));
  }

  const element = h("div.stack", {}, overview, arms.element, history.element, usage);
  return { title: id, element, refresh, close: history.close };
}

function heading({ id, description, policy, reward }) {
  const facts = [
    policyName(policy),
    policy.min_probability > 0 && `Floor ${policy.min_probability}`,
    policy.prove && "Proving",
    policy.half_life_seconds && `Half-life ${duration(policy.half_life_seconds)}`,
    `Reward ${rewardRange(reward)}`,
    reward.cap !== null && `Cap ${rewardFormat(reward).tick(reward.cap)}`,
    `Window ${duration(reward.window_seconds)}`,
  ];
  return h(
    "div.heading",
    {},
    h(
      "div",
      {},
      h("a.back", { href: "#/" }, "← Experiments"),
      h("h1", {}, id),
      h("p.muted.description", {}, description),
      h(
        "ul.facts",
        {},
        facts.filter(Boolean).map((fact) => h("li.badge", {}, fact)),
      ),
    ),
    button("Export", () => openExportDialog(id)),
  );
}

function verdict({ pinned_arm }, { winner, summary }, controls) {
  const isWon = winner !== null;
  const action =
    pinned_arm !== null ? controls?.unpin(pinned_arm) : isWon && controls?.pin(winner, "Pin the winner");
  return h(
    "section.card.verdict",
    { "aria-label": "Verdict", "data-won": isWon, "data-pinned": pinned_arm !== null },
    h("span.emblem", { "aria-hidden": "true" }),
    h("div", {}, h("h2", {}, isWon ? "There is a winner" : "Undecided"), h("p", {}, summary)),
    action,
  );
}

function totals({ arms, reward }) {
  const decisions = sum(arms, (arm) => arm.selections);
  const pending = sum(arms, (arm) => arm.pending);
  const tried = arms.filter((arm) => isTried(arm, reward));
  const known = sum(tried, (arm) => arm.probability);
  const expected = known > 0 ? sum(tried, (arm) => arm.probability * arm.estimate) / known : null;
  const active = arms.filter((arm) => arm.active).length;
  const tile = (title, figure, note) =>
    h("div.card", {}, h("dt", {}, title), h("dd", {}, figure, h("small", {}, note)));
  return h(
    "dl.totals",
    {},
    tile("Decisions", count(decisions)),
    tile("Pending", count(pending), pending > 0 && share(pending / decisions)),
    tile("Expected reward now", rewardFormat(reward).value(expected)),
    tile("Active arms", count(active), active < arms.length && `of ${count(arms.length)}`),
  );
}
