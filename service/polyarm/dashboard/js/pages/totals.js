// The total gain of the listed experiments, with a figure for each kind of reward.

import { api } from "../api.js";
import { button, h, update } from "../dom.js";
import { count, isRate, plural } from "../format.js";
import { poll } from "../poll.js";
import { rewardRange } from "../wording.js";
import { figure, gainFigure, isScore } from "./figures.js";

const FEW = 3;
const PAUSE_MS = 5_000; // longer than the list's, since adding up takes longer

/** `filterNow` gives the list's {q, state}. */
export function totalsCard(filterNow, signal) {
  const body = h("div");
  const element = h("section.card.total", { "aria-label": "Total gain" }, body);
  let showsAll = false;

  function draw(kinds, isFiltered) {
    const showAll = () => {
      showsAll = true;
      draw(kinds, isFiltered);
    };
    const shown = showsAll ? kinds : kinds.slice(0, FEW);
    update(
      body,
      kinds.length > 0 && [
        h("h2", {}, `Total gain against an even split${isFiltered ? ", of the experiments that match" : ""}`),
        h("dl.figures", {}, shown.map(kindFigure)),
      ],
      kinds.length > shown.length &&
        button(`Show all ${count(kinds.length)} kinds of reward`, showAll, { class: "quiet" }),
    );
  }

  const say = (words) => update(body, h("dl", {}, figure("Total gain", null, null, words)));

  async function refresh() {
    const { q, state } = filterNow();
    const gains = await api.gains({ q, state }).catch(() => null);
    if (q !== filterNow().q || state !== filterNow().state) return;
    if (gains) draw(gains.kinds, q || state);
    else say("It could not be read. Trying again…");
  }

  say("Adding up…");
  const refreshNow = poll(signal, refresh, PAUSE_MS);
  return {
    element,
    /** Call this when the filter has changed, so that the old total does not pass for the new one's. */
    restart() {
      say("Adding up…");
      refreshNow();
    },
  };
}

function kindName(range) {
  if (isRate(range)) return "Clicks and conversions";
  return `${isScore(range) ? "Scores" : "Amounts, such as revenue"} (${rewardRange(range)})`;
}

function kindFigure({ gain, ...range }) {
  const omission = gain.left_out ? `, leaving out ${count(gain.left_out)} whose gain cannot be told` : "";
  const experiments = plural(gain.experiments, "experiment");
  return gainFigure(kindName(range), gain, range, {
    remark: `From ${experiments}${omission}.`,
    whyUnknown: `${experiments}, with too little to go by.`,
  });
}
