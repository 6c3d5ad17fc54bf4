// A chart over time, drawn by uPlot. Its legend gives the values of the period under the pointer.

import uPlot from "../../vendor/uplot/uPlot.esm.js";
import { h, update } from "../dom.js";
import { timeRange } from "../format.js";
import { chartMarks } from "./marks.js";
import { themeColour } from "./shapes.js";

const HEIGHT = 244;
const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const DAY = "{MMM} {D}";
// uPlot's table of time labels. Each row has the least step between ticks in milliseconds, a tick's label,
// and what to add at a new year, month and day. uPlot wants eight cells, then a 1 that means "append".
const TIME_LABELS = [
  [86_400_000, DAY, "\n{YYYY}"],
  [60_000, "{HH}:{mm}", `\n${DAY}`, null, `\n${DAY}`],
  [0, "{HH}:{mm}:{ss}", `\n${DAY}`, null, `\n${DAY}`],
].map((row) => [...row, ...Array(8 - row.length).fill(null), 1]);
const SHORTEST_AXIS_MS = 10_000;
const SHORTEST_GAP = 0.02; // as a share of the axis; a line is drawn straight through a shorter pause
const REACH = 6; // a thin period within this many pixels counts as under the pointer

/**
 * Make a chart in a `shape` from shapes.js. Its `show` takes an object of:
 * - `spans`: each period's {start, end}
 * - `series`: each arm's {name, label, colour, values}, with a value for each period
 * - `marks`: what has happened, as marks.js takes it
 * - `format`: {value, tick}, which write a number in the legend and on the axis
 * - `limits`: the {min, max} that a value can have
 */
export function timeChart(description, shape) {
  const canvas = h("div.plot", { role: "img", "aria-label": description });
  const [caption, legend, marks] = [h("small.period"), h("ul.legend"), chartMarks()];
  const drawing = h("div", {}, canvas, caption, legend, marks.notes);
  const empty = h("p.empty", {}, "This fills in as decisions are made.");
  const resizer = new ResizeObserver(() => plot?.setSize(size()));
  const size = () => ({ width: canvas.clientWidth, height: HEIGHT });
  let plot, colours, chart;

  /** The time under the pointer, and REACH as a length of time; or null if the pointer is elsewhere. */
  function pointer() {
    if (!(plot?.cursor.left >= 0)) return null;
    const [time, beside] = [0, REACH].map((offset) => plot.posToVal(plot.cursor.left + offset, "x"));
    return { time, reach: beside - time };
  }

  /** The index of the slot that the legend describes, or -1 if the pointer is in a gap or elsewhere. */
  function slotInView() {
    const at = pointer();
    if (!at) return -1;
    const distances = chart.slots.map(({ start, drawnTo, isGap }) =>
      isGap ? Infinity : Math.max(start - at.time, at.time - drawnTo, 0),
    );
    const least = Math.min(...distances);
    return least <= at.reach ? distances.lastIndexOf(least) : -1;
  }

  function drawLegend() {
    const index = slotInView();
    const entry = ({ name, label, colour, values }) =>
      h(
        "li",
        { style: `--arm: var(${colour})` },
        h("bdi", { title: name }, label),
        h("strong", {}, index < 0 ? "" : chart.format.value(values[index])),
      );
    const hint = pointer() ? "No traffic" : "Point at the chart, or tap it, to read its values.";
    update(caption, index < 0 ? hint : timeRange(chart.slots[index].start, chart.slots[index].end));
    update(legend, chart.series.map(entry));
  }

  function drawMarks() {
    marks.show(chart.marks, chart.range, plot.bbox.width / uPlot.pxRatio);
  }

  function options() {
    const axis = { stroke: themeColour("--muted"), font: FONT, ticks: { show: false } };
    return {
      ...size(),
      ms: 1,
      padding: [34, 28, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: { x: { range: () => chart.range }, y: { range: () => shape.range(chart) } },
      axes: [
        { ...axis, grid: { show: false }, space: 80, size: 40, values: TIME_LABELS },
        {
          ...axis,
          grid: { stroke: themeColour("--line"), width: 1 },
          values: (_, ticks) => ticks.map(chart.format.tick),
          size: (_, labels) => 18 + 7 * Math.max(4, ...(labels ?? []).map((label) => label.length)),
        },
      ],
      series: [{}, ...chart.series.map(({ colour }) => shape.series(colour, () => chart))],
      hooks: { setCursor: [drawLegend], setSize: [drawMarks] },
    };
  }

  function show(latest) {
    empty.hidden = latest.spans.length > 0;
    drawing.hidden = !empty.hidden;
    if (drawing.hidden) return;
    chart = laidOut(latest);
    const data = [
      chart.slots.map(({ start, end }) => (start + end) / 2),
      ...chart.series.map((one) => one.values),
    ];
    const wanted = chart.series.map((one) => one.colour).join();
    if (wanted === colours) {
      plot.setData(data);
    } else {
      plot?.destroy();
      plot = new uPlot(options(), data, canvas);
      plot.over.append(marks.layer);
      colours = wanted;
      resizer.observe(canvas);
    }
    drawLegend();
    drawMarks();
  }

  function close() {
    resizer.disconnect();
    plot?.destroy();
  }

  return { element: h("div.chart", {}, drawing, empty), show, close };
}

/**
 * Add the time axis's `range` and `slots` to a chart. A slot is a period, or a long pause between two.
 * A period that only a short pause follows is drawn up to the next.
 */
function laidOut({ spans, series, ...rest }) {
  const from = spans[0].start;
  const to = Math.max(spans.at(-1).end, from + SHORTEST_AXIS_MS);
  const slots = spans.flatMap((span, index) => {
    const next = spans[index + 1]?.start ?? span.end;
    if (next - span.end <= SHORTEST_GAP * (to - from)) return [{ ...span, index, drawnTo: next }];
    return [
      { ...span, index, drawnTo: span.end },
      { start: span.end, end: next, isGap: true },
    ];
  });
  return {
    ...rest,
    range: [from, to],
    slots,
    series: series.map((one) => ({ ...one, values: slots.map(({ index }) => one.values[index] ?? null) })),
  };
}
