// Traffic and reward over time: turns the timeline's periods into the series of two charts.

import { address } from "../address.js";
import { changeInWords } from "../changes.js";
import { cardHead, h, select, update } from "../dom.js";
import { rewardFormat, share, sum } from "../format.js";
import { noticeInWords } from "../prose.js";
import { timeChart } from "./chart.js";
import { MEANS } from "./means.js";
import { bands, lines } from "./shapes.js";

const ABSENT = { selections: 0, value: null, count: 0 };
const MEAN_LABELS = Object.fromEntries(Object.entries(MEANS).map(([name, { label }]) => [name, label]));

export function historyCards() {
  const traffic = timeChart("Each arm's share of the traffic over time", bands);
  const reward = timeChart("Each arm's mean reward over time", lines);
  const mean = select(MEAN_LABELS, address.choice("mean", MEANS), {
    "aria-label": "How to average rewards",
    onchange() {
      address.set({ mean: mean.value });
      draw();
    },
  });
  const [trafficNote, rewardNote] = [h("small.aside"), h("small.aside")];
  const card = (head, chart, note) => h("section.card", {}, head, chart.element, note);
  let view;

  function draw() {
    const { experiment, report, periods, palette, label } = view;
    const spans = periods.map(({ start, end }) => ({ start: Date.parse(start), end: Date.parse(end) }));
    const marks = marksOf(view);
    const current = periods.map((period) => period.arms.filter((arm) => !arm.removed));
    const seriesOf = (valuesOf) =>
      palette.names.map((name) => ({
        name,
        label: label(name),
        colour: palette.variable(name),
        values: valuesOf(current.map((arms) => arms.find((arm) => arm.name === name) ?? ABSENT), name),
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

    const means = seriesOf((byPeriod, name) => {
      const arm = experiment.arms.find((each) => each.name === name);
      const restarts = report.changes
        .filter((change) => change.name === name)
        .map(({ since }) => spans.findIndex(({ start }) => start >= Date.parse(since)));
      return MEANS[mean.value].line(byPeriod, arm, restarts);
    });
    update(trafficNote, periods.length > 0 && experiment.ranked && "It counts every place in the lists.");
    update(rewardNote, periods.length > 0 && rewardCaveats(view, periods.at(-1)));
    reward.show({
      spans,
      marks,
      series: means,
      format: rewardFormat(experiment.reward),
      limits: experiment.reward,
    });
  }

  return {
    element: h("div.history", {}, card(cardHead("Traffic over time"), traffic, trafficNote), card(cardHead("Reward over time", mean), reward, rewardNote)),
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

function marksOf(view) {
  const edits = view.revisions.all
    .filter(({ change }) => !change.created)
    .map(({ at, change }) => ({ time: Date.parse(at), text: changeInWords(change, view.label), isNotice: false }));
  const notices = view.notices.map((notice) => ({ time: Date.parse(notice.at), text: noticeInWords(notice, view), isNotice: true }));
  return [...edits.reverse(), ...notices.reverse()];
}

/** Why the lines can differ from the arms' figures, and why they may dip at the end. */
function rewardCaveats({ experiment: { ranked, reward }, report }, latest) {
  const audience = report.context?.segments.length ? " among each arm's own visitors" : "";
  const isWaiting = reward.default !== null && latest.arms.some((arm) => arm.pending > 0);
  return [
    `These are plain averages${ranked ? " over every place in the lists" : audience}, so judge by the table of arms.`,
    isWaiting && " The newest part may still move, as rewards come in.",
  ];
}
