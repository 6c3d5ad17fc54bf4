// Traffic and reward over time: turns the timeline's periods into the series of two charts.

import { timeChart } from "./chart.js";
import { h } from "./dom.js";
import { rewardFormat, share, sum } from "./format.js";

const ABSENT = { selections: 0, value: null };

export function historyCards(palette) {
  const traffic = timeChart("Each arm's share of the traffic over time", { stacked: true });
  const reward = timeChart("Each arm's mean reward over time", { stacked: false });
  const options = [h("option", { value: "running" }, "Running mean"), h("option", {}, "Each period")];
  const view = h("select", { "aria-label": "How to average rewards", onchange: draw }, options);
  const card = (title, chart, tool) =>
    h("section.card", {}, h("div.card-head", {}, h("h2", {}, title), tool), chart.element);
  let experiment, periods;

  function draw() {
    const seconds = (time) => Date.parse(time) / 1000;
    const totals = periods.map((period) => sum(period.arms, (arm) => arm.selections));
    const arms = palette.names.map((name) => ({
      label: name,
      colour: palette.variable(name),
      cells: periods.map((period) => period.arms.find((arm) => arm.name === name) ?? ABSENT),
    }));

    const shares = arms.map(({ cells, ...arm }) => ({
      ...arm,
      values: cells.map((cell, index) => cell.selections / (totals[index] || 1)),
    }));
    if (experiment.arms.length > arms.length) {
      const rest = (total, index) => (total ? Math.max(1 - sum(shares, (arm) => arm.values[index]), 0) : 0);
      shares.push({ label: "All other arms", colour: "--arm-other", values: totals.map(rest) });
    }
    // A share is drawn as a step from its period's start, so the last one needs a point to end at.
    const edges = [
      ...periods.map((period) => period.start),
      ...periods.slice(-1).map((period) => period.end),
    ];
    for (const { values } of shares) values.push(...values.slice(-1));
    traffic.show(edges.map(seconds), shares, { value: share, tick: share });

    const means = arms.map(({ cells, ...arm }) => ({
      ...arm,
      values: view.value === "running" ? runningMean(cells) : cells.map((cell) => cell.value),
    }));
    reward.show(
      periods.map((period) => seconds(period.end)),
      means,
      rewardFormat(experiment.reward),
    );
  }

  return {
    element: h("div.history", {}, card("Traffic share", traffic), card("Reward", reward, view)),
    show(...latest) {
      [experiment, periods] = latest;
      draw();
    },
    close() {
      traffic.close();
      reward.close();
    },
  };
}

function runningMean(cells) {
  let weight = 0;
  let mean = 0;
  return cells.map(({ selections, value }) => {
    if (value !== null && selections > 0) {
      weight += selections;
      mean += (selections / weight) * (value - mean);
    }
    return weight ? mean : null;
  });
}
