// Edits and notices on a chart: a dashed line for each, and above them flags that tell what happened.

import { button, h, update } from "../dom.js";
import { dateTime } from "../format.js";

const FLAG_WIDTH = 36; // pixels; marks that are closer share a flag, so that a finger can hit each

/** `layer` goes over the plot, and `notes` under it. A mark is {time, text, isNotice}. */
export function chartMarks() {
  const [layer, notes] = [h("div.marks"), h("ul.notes")];
  let groups = [];
  // Flags go by the time of their first mark. One that is tapped stays open, so that a long list can be read.
  let [tapped, pointed] = [null, null];
  let position;

  const groupAt = (time) => groups.find((group) => group.some((mark) => mark.time === time));

  function draw() {
    const line = ({ time, isNotice }) => h("span.mark", { style: position(time), "data-notice": isNotice });
    const note = ({ time, text }) => h("li", {}, `${dateTime(time)}: ${text}`);
    update(layer, groups.flat().map(line), groups.map(flag));
    update(notes, (groupAt(pointed) ?? groupAt(tapped) ?? []).map(note));
  }

  function flag(group) {
    const [{ time }] = group;
    const isOpen = group === groupAt(tapped);
    const hasNotice = group.some((mark) => mark.isNotice);
    const toggle = () => {
      [tapped, pointed] = [isOpen ? null : time, null];
      draw();
    };
    const sign = hasNotice ? "i" : "✎";
    return button(h("span", {}, group.length > 1 ? group.length : sign), toggle, {
      class: "flag",
      style: position(time),
      "data-key": time,
      "data-notice": hasNotice,
      "aria-label": `What happened from ${dateTime(time)}`,
      "aria-expanded": String(isOpen),
    });
  }

  function point(time) {
    if (time === pointed) return;
    pointed = time;
    draw();
  }

  layer.onpointermove = ({ target, pointerType }) => {
    if (pointerType === "mouse") point(Number(/** @type {Element} */ (target).closest(".flag")?.getAttribute("data-key")));
  };
  layer.onpointerleave = () => point(null);

  /** Show marks on an axis that runs from `from` to `to`, and is `width` pixels wide. */
  function show(marks, [from, to], width) {
    // What has happened since the last traffic is marked at the edge.
    const fraction = (time) => Math.min((time - from) / (to - from), 1);
    position = (time) => `--at: ${fraction(time)}`;
    groups = [];
    for (const mark of marks.filter(({ time }) => time >= from).sort((a, b) => a.time - b.time)) {
      const last = groups.at(-1);
      if (last && (fraction(mark.time) - fraction(last[0].time)) * width < FLAG_WIDTH) last.push(mark);
      else groups.push([mark]);
    }
    draw();
  }

  return { layer, notes, show };
}
