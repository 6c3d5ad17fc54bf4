// Who changed an experiment, and when.

import { address } from "../address.js";
import { api } from "../api.js";
import { changeInWords } from "../changes.js";
import { button, cardHead, h, update } from "../dom.js";
import { count, dateTime } from "../format.js";
import { isSame } from "../json.js";
import { table } from "../table.js";
import { author } from "../wording.js";

const FEW = 5;
const MORE = 20;
const PAGE_SIZE = 200;

const shownCount = () => Math.max(address.number("changes"), FEW);

/** A cache of the newest revisions: one page for the charts' marks, and more if the list shows more. */
export class Revisions {
  all = [];
  #next = null;
  #id;

  constructor(id) {
    this.#id = id;
  }

  /** Bring the cache up to date. Revisions never change, so it reloads only when there is a new one. */
  async refresh() {
    const newest = await api.revisions(this.#id, { limit: 1 });
    if (!isSame(newest.revisions[0], this.all[0])) await this.#read([], null);
    while (this.#next && this.all.length <= shownCount()) await this.#read(this.all, this.#next);
  }

  async #read(newer, after) {
    const { revisions, next } = await api.revisions(this.#id, { limit: PAGE_SIZE, after });
    [this.all, this.#next] = [[...newer, ...revisions], next];
  }
}

export function revisionsCard(revisions, refreshNow) {
  const body = h("div");

  function showOlder() {
    address.set({ changes: shownCount() + MORE });
    refreshNow();
  }

  function show({ label }) {
    const columns = [
      { title: "Change", kind: "change", cell: ({ change }) => changeInWords(change, label) },
      { title: "When", kind: "words", cell: ({ at }) => dateTime(at) },
      { title: "By", kind: "words", hint: "The key that was used.", cell: ({ by }) => author(by) },
      { title: "From decision", kind: "date", cell: ({ from_decision }) => count(from_decision) },
    ];
    const shown = revisions.all.slice(0, shownCount());
    update(
      body,
      shown.length ? table("Changes", columns, shown) : h("p.empty", {}, "No change has been recorded."),
      revisions.all.length > shown.length && h("div.card-foot", {}, button("Show older", showOlder)),
    );
  }

  return { element: h("section.card.revisions", {}, cardHead("Changes"), body), show };
}
