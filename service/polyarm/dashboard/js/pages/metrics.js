// What each arm does to the experiment's other metrics.

import { cardHead, h } from "../dom.js";
import { isRate, percent, precise } from "../format.js";
import { table } from "../table.js";
import { Readings } from "./readings.js";

/** Make the card for the arms that are shown, or nothing if there are no metrics. */
export function metricsCard({ experiment, report, palette, label }, arms) {
  // The two are read one after the other, so a metric that was just added may be in only one.
  const metrics = Object.entries(experiment.metrics).filter(([name]) => Object.hasOwn(report.metrics, name));
  if (!metrics.length || !arms.length) return null;
  const columns = [
    { title: "Arm", cell: ({ name }) => h("div.arm", {}, h("bdi.name", { title: name }, label(name))) },
    ...metrics.map(([name, settings]) => column(name, settings, report.metrics[name])),
  ];
  const rowOf = ({ name }) => ({ "data-key": name, style: palette.style(name) });
  return h("section.card.metrics", {}, cardHead("Other metrics"), h("div.sideways", {}, table("Other metrics", columns, arms, rowOf)));
}

function column(name, settings, { arms, beats_winner }) {
  const readings = new Readings(arms, settings, beats_winner);
  return {
    title: `${name} (${aim(settings)})`,
    kind: "reading",
    cell: (arm) => [
      readings.cell(arm.name),
      arm.stopped_by === name && h("span.badge.alarm", {}, "Crossed the limit"),
      arm.name === beats_winner && h("span.badge.pinned", {}, "Better than the winner"),
    ],
  };
}

function aim(settings) {
  const { better, guardrail } = settings;
  if (!guardrail) return `${better} is better`;
  const limit = (isRate(settings) ? percent : precise)(guardrail.max ?? guardrail.min);
  return `${better} is better, ${guardrail.max === null ? "at least" : "at most"} ${limit}`;
}
