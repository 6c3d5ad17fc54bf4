// The two ways to draw a chart. Each gives uPlot a `series` for a colour, and the `range` of the value axis.

import uPlot from "../../vendor/uplot/uPlot.esm.js";
import { sum } from "../format.js";

const THINNEST_BAND = 3; // pixels, so that a short burst between long pauses can be seen
const FEW_POINTS = 8;
const WARM_UP = 0.1; // the share of early values that the value axis ignores

/** Return a function that reads a CSS variable. uPlot calls it at each draw, so charts follow the theme. */
export const themeColour = (variable) => () => getComputedStyle(document.body).getPropertyValue(variable);

/** A stacked bar chart of shares, with a bar for each period. */
export const bands = {
  range: () => [0, 1],
  series: (colour, chartNow) => ({
    fill: themeColour(colour),
    width: 0,
    points: { show: false },
    paths: (plot, number) => ({ fill: blocks(plot, chartNow(), number - 1) }),
  }),
};

/** The rectangles of the series with this index, each on top of those of the series before it. */
function blocks(plot, { slots, series }, number) {
  const path = new Path2D();
  const pixel = (value, scale) => Math.round(plot.valToPos(value, scale, true));
  let burstLeft = 0; // where the periods since the last pause begin
  slots.forEach(({ start, drawnTo, isGap }, index) => {
    if (isGap) return;
    const below = sum(series.slice(0, number), ({ values }) => values[index]);
    const [top, bottom] = [pixel(below + series[number].values[index], "y"), pixel(below, "y")];
    const [left, right] = [pixel(start, "x"), pixel(drawnTo, "x")];
    const [isFirst, isLast] = [index - 1, index + 1].map((beside) => slots[beside]?.isGap ?? true);
    if (isFirst) burstLeft = left;
    const spare = isLast ? Math.max(THINNEST_BAND * uPlot.pxRatio - (right - burstLeft), 0) : 0;
    path.rect(left - spare / 2, top, right - left + spare, bottom - top);
  });
  return path;
}

/** A line chart. A run of values that is too short to show as a line gets a dot. */
export const lines = {
  range: settledRange,
  series: (colour) => ({
    stroke: themeColour(colour),
    width: 2,
    points: {
      show: (plot) => plot.data[0].length < FEW_POINTS,
      filter: lonePoints,
      size: 7,
      fill: themeColour(colour),
    },
  }),
};

/** The indexes of the points that need a dot, or null if all get one anyway. */
function lonePoints(plot, number, showsAll) {
  if (showsAll) return null;
  const [times, values] = [plot.data[0], plot.data[number]];
  const x = (index) => plot.valToPos(times[index], "x");
  const lone = [];
  let first = 0;
  values.forEach((value, index) => {
    if (value === null) first = index + 1;
    else if (values[index + 1] == null && x(index) - x(first) < THINNEST_BAND) lone.push(index);
  });
  return lone;
}

/** The value axis's range. It ignores the earliest values, whose wild swings would flatten the rest. */
function settledRange({ series, limits }) {
  const settled = (values) => values.slice(values.length > 20 ? WARM_UP * values.length : 0);
  const values = series.flatMap((one) => settled(one.values.filter((value) => value !== null)));
  const [min, max] = [limits.min ?? -Infinity, limits.max ?? Infinity];
  const nearestToZero = Math.min(Math.max(0, min), max);
  const low = values.length ? Math.min(...values) : nearestToZero;
  const high = values.length ? Math.max(...values) : nearestToZero;
  const isFlat = high - low <= 1e-9 * Math.abs(high);
  const room = Math.abs(high) / 2 || 1;
  const [from, to] = isFlat ? [low - room, high + room] : uPlot.rangeNum(low, high, 0.1, true);
  return [Math.max(from, min), Math.min(to, max)];
}
