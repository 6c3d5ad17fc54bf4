// The table of arms, and under it their other metrics. A long one gets a filter and an order, and shows a part at a time.

import { address } from "../address.js";
import { button, cardHead, h, select, update } from "../dom.js";
import { formatProbability, count, isRate, isTried, percent, plural, quoted, rewardFormat, sum } from "../format.js";
import { labeller } from "../labels.js";
import { bar, table } from "../table.js";
import { metricsCard } from "./metrics.js";
import { Readings } from "./readings.js";
import { winnerOf } from "./verdict.js";

const FEW = 10;
const MORE = 50;
const NAME_ROOM = 80;
const PREVIEW_LENGTH = 300;

const LAST = -Number.MAX_VALUE; // the score of an arm that has no figure
const ORDERS = { decisions: "Most decisions", best: "Best first", added: "As added" };
const WHY_THEY_DIFFER = `The first figure is the one to judge by: it compares the arms over the same times and \
visitors. The working estimate is what traffic is steered by, and reacts sooner. The plain average corrects \
for nothing, and leaves out the pending decisions, which may still get a reward.`;

export function armsCard() {
  const choose = (name) => (event) => {
    address.set({ [name]: event.target.value, arm: null });
    draw();
  };
  const filter = h("input", {
    type: "search",
    value: address.text("filter"),
    placeholder: "Filter",
    "aria-label": "Filter arms",
    oninput: choose("filter"),
  });
  const order = select(ORDERS, address.choice("order", ORDERS), {
    "aria-label": "Order of arms",
    onchange: choose("order"),
  });
  const [tools, body, metrics] = [h("div.actions"), h("div"), h("div.slot")];
  let view;

  function draw() {
    const { experiment, palette, controls } = view;
    const isLong = experiment.arms.length > FEW;
    filter.hidden = order.hidden = !isLong;
    const arms = isLong ? arranged(view, filter.value, order.value) : experiment.arms;
    const shown = arms.slice(0, Math.max(address.number("arms"), FEW));
    const rowOf = ({ name, active }) => ({
      "data-key": name,
      class: !active && "inactive",
      style: palette.style(name),
    });
    const showMore = () => {
      address.set({ arms: shown.length + MORE });
      draw();
    };
    const hasDetails = Boolean(address.text("details"));
    const toggleDetails = () => {
      address.set({ details: !hasDetails && "shown" });
      draw();
    };
    update(tools, button(hasDetails ? "Hide details" : "Details", toggleDetails), controls?.addArm());
    update(metrics, metricsCard(view, shown));
    update(
      body,
      shown.length
        ? h("div.sideways", { "data-detailed": hasDetails }, table("Arms", columns(view, shown, hasDetails), shown, rowOf))
        : h("p.empty", {}, "No arm matches the filter."),
      hasDetails && h("small.aside", {}, WHY_THEY_DIFFER),
      arms.length > shown.length &&
        h(
          "div.card-foot",
          {},
          h("span.muted", {}, `${count(shown.length)} of ${count(arms.length)}`),
          button("Show more", showMore),
        ),
    );
  }

  return {
    element: h("div.stack", {}, h("section.card.arms", {}, cardHead("Arms", h("div.actions", {}, filter, order, tools)), body), metrics),
    show(latest) {
      view = latest;
      draw();
    },
    /** Have the next `show` list this arm first, clearing a filter that would hide it. */
    reveal(name) {
      if (view.experiment.arms.length < FEW) return;
      if (!matches(name, filter.value)) filter.value = "";
      address.set({ arm: name, filter: filter.value });
    },
  };
}

const matches = (name, text) => name.toLowerCase().includes(text.trim().toLowerCase());

/** Filter and sort the arms. In any order, the last changed, the pinned one and the winner come first. */
function arranged({ experiment, report }, text, order) {
  const byRisingPriority = [report.winner, experiment.pinned_arm, address.text("arm")];
  const priority = (arm) => byRisingPriority.lastIndexOf(arm.name);
  const readings = new Readings(report.arms, experiment.reward, report.winner);
  const value = (arm) => readings.value(arm.name) ?? LAST;
  const estimate = (arm) => (isTried(arm, experiment.reward) ? arm.estimate : LAST);
  const compare = {
    decisions: (a, b) => b.selections - a.selections,
    best: (a, b) => value(b) - value(a) || estimate(b) - estimate(a),
    added: () => 0,
  }[order];
  return experiment.arms
    .filter((arm) => matches(arm.name, text))
    .sort((a, b) => priority(b) - priority(a) || compare(a, b));
}

function columns(view, shown, hasDetails) {
  const { experiment, report, controls } = view;
  const label = labeller(
    experiment.arms.map((arm) => arm.name),
    NAME_ROOM,
  );
  const format = rewardFormat(experiment.reward).value;
  const readings = new Readings(report.arms, experiment.reward, report.winner);
  const interval = readings.drawing(shown.map((arm) => arm.name));
  const estimate = (arm) => (isTried(arm, experiment.reward) ? arm.estimate : null);
  const roughly = (arm) => estimate(arm) !== null && `roughly ${format(estimate(arm))} so far`;
  const details = [
    { title: "Working estimate", kind: "number estimate", cell: (arm) => format(estimate(arm)) },
    { title: "Plain average", kind: "number", cell: (arm) => format(arm.n ? arm.q : null) },
    { title: "Pending", kind: "number", cell: (arm) => count(arm.pending) },
  ];
  return [
    { title: "Arm", cell: (arm) => nameCell(arm, label(arm.name), view) },
    {
      title: worthTitle(experiment, report),
      hint: "With its 95% interval, which holds however often you look. All rows share one scale.",
      kind: "reading worth",
      cell: (arm) => [readings.cell(arm.name, roughly(arm)), interval(arm.name)],
    },
    {
      title: "Rewards reported",
      hint: "How many of the arm's decisions have had a reward reported, be it 0.",
      kind: "tally",
      cell: (arm) => [count(arm.rewards), h("small", {}, `from ${plural(arm.selections, "decision")}`)],
    },
    trafficColumn(view),
    ...(hasDetails ? details : []),
    controls && { title: "Actions", kind: "controls", cell: controls.forArm },
  ].filter(Boolean);
}

/** Say what the report's value is. It can be far from an arm's rewards divided by its decisions. */
function worthTitle({ reward, ranked }, report) {
  const amount = reward.default === null ? "Average reward" : "Reward per decision";
  const title = isRate(reward) ? "Success rate" : amount;
  if (ranked) return `${title} in first place`;
  return report.context?.segments.length ? `${title} if shown to all` : title;
}

function trafficColumn({ experiment, report, periods }) {
  const { ranked } = experiment;
  // Each visitor has chances of their own, so an average visitor's would not be what the arms really get.
  const lately = report.context?.segments.length && !ranked ? recentShares(periods) : null;
  const cell = ({ id, probability, selections, max_share }) => {
    const part = lately ? lately(id) : probability;
    return [
      h("span", {}, formatProbability(part)),
      bar(part),
      report.lists > 0 && h("small", {}, `in ${formatProbability(Math.min(selections / report.lists, 1))} of lists`),
      max_share !== null && h("small", {}, `limited to ${percent(max_share)}`),
    ];
  };
  if (ranked) return { title: "Chance of first place", kind: "traffic", cell };
  return { title: lately ? "Recent traffic" : "Traffic now", kind: "traffic", cell };
}

/** Return a function that gives an arm's share of the latest periods. The last may have only just begun. */
function recentShares(periods) {
  const entries = periods.slice(-2).flatMap((period) => period.arms);
  const total = sum(entries, (entry) => entry.selections) || 1;
  return (id) => sum(entries, (entry) => (entry.id === id ? entry.selections : 0)) / total;
}

function nameCell({ name, payload, features, active, stopped_by }, label, { experiment, report }) {
  const preview = (prefix, value) => {
    const text = prefix + JSON.stringify(value).slice(0, PREVIEW_LENGTH);
    return value !== null && h("small.clipped.code", { title: text }, text);
  };
  return h(
    "div.arm",
    {},
    h(
      "div.title",
      {},
      h("bdi.name", { title: name }, label),
      name === winnerOf(report) && h("span.badge.winner", {}, "Winner"),
      name === experiment.pinned_arm && h("span.badge.pinned", {}, "Pinned"),
      stopped_by !== null && h("span.badge.alarm", {}, `Stopped over ${quoted(stopped_by)}`),
      !active && stopped_by === null && h("span.badge", {}, "Inactive"),
    ),
    preview("", payload),
    preview("Features ", features),
  );
}
