// The list of experiments. The service searches and pages it, so its size does not matter here.

import { address } from "../address.js";
import { api } from "../api.js";
import { button, h, select, update } from "../dom.js";
import { count, date, dateTime, plural, quoted, sum } from "../format.js";
import { openCreateDialog } from "../forms/create.js";
import { labeller } from "../labels.js";
import { Palette } from "../palette.js";
import { poll } from "../poll.js";
import { table } from "../table.js";
import { policyName } from "../wording.js";
import { gainFigure } from "./figures.js";
import { firstStepSnippets, snippetBox } from "./snippets.js";

const PAGE_SIZE = 25;
const LONGEST_SEARCH = 200;
const LABEL_ROOM = 32;
const TOTAL_PAUSE_MS = 5_000;
const STATES = { "": "All", running: "Running", pinned: "Pinned" };

const COLUMNS = [
  { title: "Experiment", cell: nameCell },
  { title: "Traffic now", kind: "wide", cell: trafficCell },
  { title: "Policy", kind: "words", cell: ({ policy }) => policyName(policy) },
  { title: "Arms", kind: "number", cell: ({ arms }) => count(arms.length) },
  { title: "Decisions", kind: "number", cell: ({ arms }) => count(sum(arms, (arm) => arm.selections)) },
  { title: "Created", kind: "date", cell: ({ created_at }) => date(created_at) },
];

const searched = () => address.text("q").replaceAll("\0", "").slice(0, LONGEST_SEARCH);

/** The cursor of each page up to this one, so that "Newer" can go back. */
const cursors = () => address.text("after").match(/\d{1,18}/g) ?? [];

export function listPage({ canEdit, refreshNow, signal }) {
  const total = totalCard(signal);
  const narrow = (change) => {
    address.set({ ...change, after: null });
    refreshNow();
    total.refreshNow();
  };
  const turnTo = (pages) => () => {
    address.push({ after: pages.join("-"), scroll: null });
    scrollTo(0, 0);
    refreshNow();
  };
  const search = h("input", {
    type: "search",
    value: searched(),
    maxlength: LONGEST_SEARCH,
    placeholder: "Search",
    "aria-label": "Search experiments",
    oninput: () => narrow({ q: search.value.trim() }),
  });
  const states = select(STATES, address.choice("state", STATES), {
    "aria-label": "State",
    onchange: () => narrow({ state: states.value }),
  });
  const results = h("section.card");
  const welcome = welcomeCard(canEdit);
  const create = canEdit && button("New experiment", openCreateDialog, { class: "primary" });
  const heading = h(
    "div.heading",
    {},
    h("h1", {}, "Experiments"),
    h("div.actions", {}, search, states, create),
  );

  async function refresh() {
    const [q, state, pages] = [searched(), states.value, cursors()];
    const after = pages.at(-1);
    const { experiments, next } = await api.list({ limit: PAGE_SIZE, q, state, after });
    const isEmpty = !experiments.length && !q && !state && !after && !next;
    welcome.hidden = !isEmpty;
    results.hidden = search.hidden = states.hidden = total.element.hidden = isEmpty;
    const none = ["No", after && "older", state, q ? `experiment matches ${quoted(q)}.` : "experiments."];
    update(
      results,
      experiments.length
        ? table("Experiments", COLUMNS, experiments, ({ id }) => ({ "data-key": id }))
        : h("p.empty", {}, none.filter(Boolean).join(" ")),
      Boolean(after || next) &&
        h(
          "nav.card-foot",
          { "aria-label": "Pages" },
          button("Newer", turnTo(pages.slice(0, -1)), { disabled: !after }),
          h("span.muted", {}, `Page ${pages.length + 1}`),
          button("Older", turnTo([...pages, next]), { disabled: !next }),
        ),
    );
  }

  const element = h("div.stack", {}, heading, total.element, results, welcome);
  return { title: "Experiments", element, refresh };
}

/** The card with the total gain. It polls less often than the list, since adding up takes longer. */
function totalCard(signal) {
  const element = h("dl.card.total", { "aria-label": "Total gain" });

  function draw(gain, whyUnknown) {
    const matching = searched() ? " that match the search" : "";
    const scope = gain ? ` of ${plural(gain.experiments, "experiment")}${matching}, running or pinned,` : "";
    update(element, gainFigure(`Total gain${scope} against an even split`, gain, whyUnknown));
  }

  async function refresh() {
    const q = searched();
    /** @type {{gain?: object, error?: {code: string}}} */
    const { gain, error } = await api.gain(q).then(
      (gain) => ({ gain }),
      (error) => ({ error }),
    );
    if (q !== searched()) return;
    if (gain) draw(gain, "It is not known yet.");
    else if (error.code === "mixed_ranges")
      draw(null, "Different kinds of reward cannot be added. Search for one kind.");
    else draw(null, "It could not be read. Trying again…");
  }

  draw(null, "Adding up…");
  return { element, refreshNow: poll(signal, refresh, TOTAL_PAUSE_MS) };
}

function nameCell({ id, description, pinned_arm, ended_at }) {
  return [
    h(
      "div.title",
      {},
      h("a.name", { href: address.ofExperiment(id) }, id),
      pinned_arm !== null && h("span.badge.pinned", {}, "Pinned"),
      ended_at && h("span.badge", { title: dateTime(ended_at) }, `Ended ${date(ended_at)}`),
    ),
    h("small.clipped", {}, description),
  ];
}

function trafficCell(experiment) {
  const { arms } = experiment;
  const palette = new Palette().assign(experiment);
  const label = labeller(
    arms.map((arm) => arm.name),
    LABEL_ROOM,
  );
  const coloured = palette.names.map((name) => arms.find((arm) => arm.name === name));
  const segment = ({ name, probability }) =>
    h("span", { style: `${palette.style(name)} --share: ${probability}` });
  const top = arms.reduce((best, arm) => (arm.probability > best.probability ? arm : best));
  const isEven = arms.filter((arm) => arm.probability === top.probability).length > 1;
  return [
    h("div.bar.split", {}, coloured.map(segment)),
    h("small", {}, isEven ? "No favourite" : `${Math.round(100 * top.probability)}% to ${label(top.name)}`),
  ];
}

function welcomeCard(canEdit) {
  const snippets = snippetBox();
  snippets.show(firstStepSnippets());
  return h(
    "section.card.welcome",
    {},
    h(
      "div",
      {},
      h("h2", {}, "No experiments yet"),
      h("p.muted", {}, "Polyarm learns which option pays best, and sends it more of the traffic as it does."),
      h(
        "ol",
        {},
        h("li", {}, h("strong", {}, "Create"), " an experiment, with an arm for each option."),
        h("li", {}, h("strong", {}, "Select"), " an arm whenever you have something to show."),
        h("li", {}, h("strong", {}, "Reward"), " the decisions that paid off."),
      ),
      canEdit && button("Create your first experiment", openCreateDialog, { class: "primary" }),
      h(
        "p.muted",
        {},
        "To watch one learn from simulated visitors, run ",
        h("code", {}, "polyarm demo"),
        ".",
      ),
    ),
    snippets.element,
  );
}
