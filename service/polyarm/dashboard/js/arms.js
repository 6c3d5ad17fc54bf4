// The table of arms. A long one gets a filter and an order, and shows a part at a time.

import { button, h, update } from "./dom.js";
import { count, isTried, rewardFormat, share, sum, UNKNOWN } from "./format.js";
import { table } from "./table.js";

const FEW = 10;
const MORE = 50;
const PAYLOAD_PREVIEW = 300;

const ORDERS = {
  "Most decisions": (a, b) => b.selections - a.selections,
  "Best estimate": (a, b) => b.estimate - a.estimate,
  "As added": () => 0,
};

export function armsCard(palette, controls) {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter arms",
    oninput: draw,
  });
  const options = Object.keys(ORDERS).map((name) => h("option", {}, name));
  const order = h("select", { "aria-label": "Order of arms", onchange: draw }, options);
  const tools = h("div.actions", {}, filter, order, controls?.addArm());
  const body = h("div");
  let limit = FEW;
  let experiment, report;

  function draw() {
    const isLong = experiment.arms.length > FEW;
    filter.hidden = order.hidden = !isLong;
    const text = filter.value.trim().toLowerCase();
    const arms = experiment.arms.filter((arm) => arm.name.toLowerCase().includes(text));
    if (isLong) arms.sort(ORDERS[order.value]);
    const shown = arms.slice(0, limit);
    const rowOf = ({ name, active }) => ({
      "data-key": name,
      class: !active && "inactive",
      style: palette.style(name),
    });
    const showMore = () => {
      limit += MORE;
      draw();
    };
    update(
      body,
      shown.length
        ? table("Arms", columns(experiment, report, shown, controls), shown, rowOf)
        : h("p.empty", {}, "No arm matches the filter."),
      arms.length > limit &&
        h(
          "div.card-foot",
          {},
          h("span.muted", {}, `${count(limit)} of ${count(arms.length)}`),
          button("Show more", showMore),
        ),
    );
  }

  return {
    element: h("section.card.arms", {}, h("div.card-head", {}, h("h2", {}, "Arms"), tools), body),
    show(...latest) {
      [experiment, report] = latest;
      draw();
    },
  };
}

function columns(experiment, report, shown, controls) {
  const format = rewardFormat(experiment.reward).value;
  const intervals = new Map(report.arms.filter((arm) => arm.low !== null).map((arm) => [arm.name, arm]));
  const scale = scaleOf(shown.flatMap((arm) => intervals.get(arm.name) ?? []));
  const decisions = sum(experiment.arms, (arm) => arm.selections);
  return [
    { title: "Arm", cell: (arm) => nameCell(arm, experiment, report) },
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
      title: "Traffic now",
      hint: "The arm's chance in the next select.",
      kind: "traffic",
      cell: ({ probability }) => [
        h("div.bar", {}, h("span", { style: `--share: ${probability}` })),
        h("small", {}, probability > 0 && probability < 0.001 ? "<0.1%" : share(probability)),
      ],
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
    controls && {
      title: "Actions",
      kind: "controls",
      cell: (arm) => controlsCell(arm, experiment, controls),
    },
  ].filter(Boolean);
}

function nameCell({ name, payload, active }, { pinned_arm }, { winner }) {
  const json = payload === null ? "" : JSON.stringify(payload);
  return h(
    "div.arm",
    {},
    h(
      "div.title",
      {},
      h("bdi.name", { title: name }, name),
      name === winner && h("span.badge.winner", {}, "Winner"),
      name === pinned_arm && h("span.badge.pinned", {}, "Pinned"),
      !active && h("span.badge", {}, "Inactive"),
    ),
    h("small.clipped.code", { title: json }, json.slice(0, PAYLOAD_PREVIEW)),
  );
}

/** Maps a value to 0..1, on one scale for all the intervals. */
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

function controlsCell({ name, active }, { arms, pinned_arm }, controls) {
  if (!active) return controls.activate(name);
  if (name === pinned_arm) return controls.unpin(name);
  const hasOthers = arms.some((arm) => arm.active && arm.name !== name);
  return [controls.pin(name), hasOthers && controls.deactivate(name)];
}
