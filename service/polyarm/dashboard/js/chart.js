// A chart over time, drawn by uPlot. Its legend gives the values under the pointer, or else the latest.

import uPlot from "../vendor/uplot/uPlot.esm.js";
import { h, update } from "./dom.js";

const HEIGHT = 220;
const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;
const DAY = "{MMM} {D}";
// A row is the least step between ticks in seconds, their label, and what a new year, month and day add.
const TIME_LABELS = [
  [86_400, DAY, "\n{YYYY}"],
  [60, "{HH}:{mm}", `\n${DAY}`, null, `\n${DAY}`],
  [1, "{HH}:{mm}:{ss}"],
  [0, "{mm}:{ss}.{fff}"],
].map((row) => [...row, ...Array(8 - row.length).fill(null), 1]);
const WARM_UP = 0.1;

// Read at each draw, so that a chart follows the theme.
const themed = (variable) => () => getComputedStyle(document.body).getPropertyValue(variable);

/** `show` takes times in seconds, series of {label, colour, values}, and formats for a value and a tick. */
export function timeChart(description, { stacked }) {
  const canvas = h("div.plot", { role: "img", "aria-label": description });
  const legend = h("ul.legend");
  const empty = h("p.empty", {}, "This fills in as decisions are made.");
  const resizer = new ResizeObserver(() => plot?.setSize(size()));
  const size = () => ({ width: canvas.clientWidth, height: HEIGHT });
  let plot, colours, series, format;

  function drawLegend() {
    const index = plot?.cursor.idx ?? -1;
    const entry = ({ label, colour, values }) =>
      h(
        "li",
        { style: `--arm: var(${colour})` },
        h("bdi.clipped", { title: label }, label),
        h("strong", {}, format.value(values.at(index) ?? null)),
      );
    update(legend, series.map(entry));
  }

  function options() {
    const axis = { stroke: themed("--muted"), font: FONT, ticks: { show: false } };
    const lines = series.map(({ colour }) => (stacked ? band(colour) : line(colour)));
    return {
      ...size(),
      padding: [10, 28, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: !stacked && undefined } },
      scales: { y: { range: stacked ? [0, 1] : settledRange } },
      axes: [
        { ...axis, grid: { show: false }, space: 80, size: 40, values: TIME_LABELS },
        {
          ...axis,
          grid: { stroke: themed("--line"), width: 1 },
          values: (_, ticks) => ticks.map(format.tick),
          size: (_, labels) => 18 + 7 * Math.max(4, ...(labels ?? []).map((label) => label.length)),
        },
      ],
      series: [{}, ...(stacked ? lines.toReversed() : lines)],
      hooks: { setCursor: [drawLegend] },
    };
  }

  function show(times, ...latest) {
    [series, format] = latest;
    empty.hidden = times.length > 0;
    canvas.hidden = legend.hidden = !empty.hidden;
    if (canvas.hidden) return;
    const values = series.map((one) => one.values);
    const data = [times, ...(stacked ? stack(values) : values)];
    const wanted = series.map((one) => one.colour).join();
    if (wanted === colours) {
      plot.setData(data);
    } else {
      plot?.destroy();
      plot = new uPlot(options(), data, canvas);
      colours = wanted;
      resizer.observe(canvas);
    }
    drawLegend();
  }

  function close() {
    resizer.disconnect();
    plot?.destroy();
  }

  return { element: h("div.chart", {}, canvas, legend, empty), show, close };
}

function line(colour) {
  return {
    stroke: themed(colour),
    width: 2,
    points: { show: (plot) => plot.data[0].length < 8, fill: themed(colour) },
  };
}

function band(colour) {
  return {
    fill: themed(colour),
    width: 0,
    paths: uPlot.paths.stepped({ align: 1 }),
    points: { show: false },
  };
}

/** Running totals, highest first, since each band is painted over the one before. */
function stack(rows) {
  let below = [];
  return rows.map((row) => (below = row.map((value, index) => value + (below[index] ?? 0)))).reverse();
}

/** The range of all but the earliest values, whose wild swings would flatten the rest. */
function settledRange({ data: [times, ...rows] }) {
  const from = times[0] + (times.length > 20 ? WARM_UP * (times.at(-1) - times[0]) : 0);
  const values = rows.flatMap((row) => row.filter((value, index) => value !== null && times[index] >= from));
  if (!values.length) return [0, 1];
  const extreme = (pick) => values.reduce((a, b) => pick(a, b));
  const [low, high] = [extreme(Math.min), extreme(Math.max)];
  return low === 0 && high === 0 ? [0, 1] : uPlot.rangeNum(low, high, 0.1, true);
}
