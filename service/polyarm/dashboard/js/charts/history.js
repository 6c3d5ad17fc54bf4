// Traffic and reward over time: turns the timeline's periods into the series of two charts.

import { address } from "../address.js";
import { changeInWords } from "../changes.js";
import { cardHead, h, select } from "../dom.js";
import { dateTime, rewardFormat, share, sum } from "../format.js";
import { timeChart } from "./chart.js";
import { bands, lines } from "./shapes.js";

const ABSENT = { selections: 0, value: null, count: 0 };
const MEANS = { running: "Running mean", period: "Each period" };

export function historyCards() {
  const traffic = timeChart("Each arm's share of the traffic over time", bands);
  const reward = timeChart("Each arm's mean reward over time", lines);
  const mean = select(MEANS, address.choice("mean", MEANS), {
    "aria-label": "How to average rewards",
    onchange() {
      address.set({ mean: mean.value });
      draw();
    },
  });
  const card = (title, chart, tool) => h("section.card", {}, cardHead(title, tool), chart.element);
  let view;

  function draw() {
    const { experiment, periods, revisions, palette, label } = view;
    const spans = periods.map(({ start, end }) => ({ start: Date.parse(start), end: Date.parse(end) }));
    const marks = revisions.all
      .filter(({ change }) => !change.created)
      .map(({ at, change }) => ({
        time: Date.parse(at),
        text: `${dateTime(at)}: ${changeInWords(change, label)}`,
      }));
    const current = periods.map((period) => period.arms.filter((arm) => !arm.removed));
    const seriesOf = (valuesOf) =>
      palette.names.map((name) => ({
        name,
        label: label(name),
        colour: palette.variable(name),
        values: valuesOf(current.map((arms) => arms.find((arm) => arm.name === name) ?? ABSENT)),
      }));

    const totals = periods.map((period) => sum(period.arms, (arm) => arm.selections));
    const shareOf = (entry, index) => entry.selections / (totals[index] || 1);
    const shares = seriesOf((byPeriod) => byPeriod.map(shareOf));
    const sharesOfAll = (isCounted) =>
      periods.map((period, index) => sum(period.arms.filter(isCounted), (arm) => shareOf(arm, index)));
    if (experiment.arms.length > shares.length) {
      const isOther = (arm) => !arm.removed && !palette.names.includes(arm.name);
      shares.push({ label: "All other arms", colour: "--arm-other", values: sharesOfAll(isOther) });
    }
    const removed = sharesOfAll((arm) => arm.removed);
    if (removed.some(Boolean)) shares.push({ label: "Removed arms", colour: "--arm-removed", values: removed });
    traffic.show({ spans, marks, series: shares, format: { value: share, tick: share } });

    const means = seriesOf(
      mean.value === "running" ? runningMean : (byPeriod) => byPeriod.map((entry) => entry.value),
    );
    reward.show({
      spans,
      marks,
      series: means,
      format: rewardFormat(experiment.reward),
      limits: experiment.reward,
    });
  }

  return {
    element: h("div.history", {}, card("Traffic share", traffic), card("Reward", reward, mean)),
    show(latest) {
      view = latest;
      draw();
    },
    close() {
      traffic.close();
      reward.close();
    },
  };
}

/** An arm's mean reward from the start up to each period. */
function runningMean(byPeriod) {
  let counted = 0;
  let mean = 0;
  return byPeriod.map(({ count, value }) => {
    if (count > 0) {
      counted += count;
      mean += (count / counted) * (value - mean);
    }
    return counted ? mean : null;
  });
}
