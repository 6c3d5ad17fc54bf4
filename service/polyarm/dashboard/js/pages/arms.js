// The table of arms. A long one gets a filter and an order, and shows a part at a time.

import { address } from "../address.js";
import { button, cardHead, h, select, update } from "../dom.js";
import { formatProbability, count, isTried, rewardFormat, share, sum, UNKNOWN } from "../format.js";
import { labeller } from "../labels.js";
import { bar, table } from "../table.js";

const FEW = 10;
const MORE = 50;
const NAME_ROOM = 80;
const PREVIEW_LENGTH = 300;

const ORDERS = { decisions: "Most decisions", estimate: "Best estimate", added: "As added" };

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
  const [adding, body] = [h("div"), h("div")];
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
    update(adding, controls?.addArm());
    update(
      body,
      shown.length
        ? table("Arms", columns(view, shown), shown, rowOf)
        : h("p.empty", {}, "No arm matches the filter."),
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
    element: h("section.card.arms", {}, cardHead("Arms", h("div.actions", {}, filter, order, adding)), body),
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
  const score = {
    decisions: (arm) => arm.selections,
    estimate: (arm) => (isTried(arm, experiment.reward) ? arm.estimate : -Number.MAX_VALUE),
    added: () => 0,
  }[order];
  return experiment.arms
    .filter((arm) => matches(arm.name, text))
    .sort((a, b) => priority(b) - priority(a) || score(b) - score(a));
}

function columns({ experiment, report, controls }, shown) {
  const label = labeller(
    experiment.arms.map((arm) => arm.name),
    NAME_ROOM,
  );
  const format = rewardFormat(experiment.reward).value;
  const intervals = new Map(report.arms.filter((arm) => arm.low !== null).map((arm) => [arm.name, arm]));
  const scale = scaleOf(shown.flatMap((arm) => intervals.get(arm.name) ?? []));
  const decisions = sum(experiment.arms, (arm) => arm.selections);
  return [
    { title: "Arm", cell: (arm) => nameCell(arm, label(arm.name), experiment, report) },
    {
      title: "Estimate",
      hint: "What the policy acts on. It allows for pending decisions, and for when and to whom the arm was shown.",
      kind: "number estimate",
      cell: (arm) => format(isTried(arm, experiment.reward) ? arm.estimate : null),
    },
    {
      title: "95% interval",
      hint: "Where the report puts the arm's true value. It holds however often you look.",
      kind: "wide",
      cell: (arm) => intervalCell(intervals.get(arm.name), scale, format),
    },
    {
      title: report.context?.segments.length ? "Without context" : "Traffic now",
      hint: "The arm's chance in the next select, if that has no context.",
      kind: "traffic",
      cell: ({ probability }) => [bar(probability), h("small", {}, formatProbability(probability))],
    },
    {
      title: "Decisions",
      kind: "number",
      cell: ({ selections }) => [
        count(selections),
        h("small", {}, decisions > 0 && share(selections / decisions)),
      ],
    },
    { title: "Pending", kind: "number", cell: (arm) => count(arm.pending) },
    controls && { title: "Actions", kind: "controls", cell: controls.forArm },
  ].filter(Boolean);
}

function nameCell({ name, payload, features, active }, label, { pinned_arm }, { winner }) {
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
      name === winner && h("span.badge.winner", {}, "Winner"),
      name === pinned_arm && h("span.badge.pinned", {}, "Pinned"),
      !active && h("span.badge", {}, "Inactive"),
    ),
    preview("", payload),
    preview("Features ", features),
  );
}

/** Return a function that maps a value to 0..1, on one scale for all the intervals. */
function scaleOf(intervals) {
  const lowest = Math.min(...intervals.map((interval) => interval.low));
  const highest = Math.max(...intervals.map((interval) => interval.high));
  return (value) => (highest > lowest ? (value - lowest) / (highest - lowest) : 0.5);
}

function intervalCell(interval, scale, format) {
  if (!interval) return h("span.muted", { title: "There are too few results for an interval." }, UNKNOWN);
  const { low, value, high } = interval;
  return [
    h("div.interval", { style: `--low: ${scale(low)}; --value: ${scale(value)}; --high: ${scale(high)}` }),
    h("small", {}, `${format(low)} to ${format(high)}`),
  ];
}
