// The last week's notices, at the top of the list.

import { address } from "../address.js";
import { button, cardHead, h, update } from "../dom.js";
import { dateTime, SECONDS_IN } from "../format.js";
import { noticeInWords } from "../prose.js";

const FEW = 3;
const RECENT_MS = 7 * SECONDS_IN.day * 1_000;
const TONES = { winner: "winner", ended: "calm", arm_resumed: "calm" };

export const MOST_NOTICES = 30;

/** `tool` is a button for the card's head. */
export function noticesCard(tool) {
  const body = h("div");
  const element = h("section.card.notices", { "aria-label": "Recent notices" }, cardHead("Recent notices", tool), body);

  function show(notices) {
    const recent = notices.filter(({ at }) => Date.now() - Date.parse(at) < RECENT_MS);
    const isOpen = Boolean(address.text("notices"));
    const toggle = () => {
      address.set({ notices: !isOpen && "all" });
      show(notices);
    };
    element.hidden = !recent.length;
    update(
      body,
      h("ul", {}, (isOpen ? recent : recent.slice(0, FEW)).map(line)),
      recent.length > FEW && button(isOpen ? "Show fewer" : "Show earlier notices", toggle, { class: "quiet" }),
    );
  }

  return { element, show };
}

function line(notice) {
  const { id, at, experiment, kind } = notice;
  return h(
    "li",
    { "data-key": id, "data-tone": TONES[kind] ?? "problem" },
    h("p", {}, h("a", { href: address.ofExperiment(experiment) }, experiment), " ", noticeInWords(notice)),
    h("small", {}, dateTime(at)),
  );
}
