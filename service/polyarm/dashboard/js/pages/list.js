// The list of experiments. The service searches and pages it, so its size does not matter here.

import { address } from "../address.js";
import { api } from "../api.js";
import { button, h, select, update } from "../dom.js";
import { count, date, quoted, sum } from "../format.js";
import { openCreateDialog } from "../forms/create.js";
import { labeller } from "../labels.js";
import { Palette } from "../palette.js";
import { table } from "../table.js";
import { policyName } from "../wording.js";
import { MOST_NOTICES, noticesCard } from "./notices.js";
import { firstStepSnippets, snippetBox } from "./snippets.js";
import { statusBadges } from "./status.js";
import { totalsCard } from "./totals.js";

const PAGE_SIZE = 25;
const LONGEST_SEARCH = 200;
const LABEL_ROOM = 32;
const STATES = { "": "All", needs_attention: "Needs attention", running: "Running", pinned: "Pinned" };

const COLUMNS = [
  { title: "Experiment", cell: nameCell },
  { title: "Status", kind: "standing", cell: statusBadges },
  { title: "Traffic now", kind: "wide", cell: trafficCell },
  { title: "Goal", kind: "words", cell: ({ policy }) => policyName(policy) },
  { title: "Decisions", kind: "number", cell: ({ arms }) => count(sum(arms, (arm) => arm.selections)) },
  { title: "Created", kind: "date", cell: ({ created_at }) => date(created_at) },
];

const searched = () => address.text("q").replaceAll("\0", "").slice(0, LONGEST_SEARCH);

/** The cursor of each page up to this one, so that "Newer" can go back. */
const cursors = () => address.text("after").match(/\d{1,18}/g) ?? [];

export function listPage({ canEdit, refreshNow, signal }) {
  const filterNow = () => ({ q: searched(), state: address.choice("state", STATES) });
  const total = totalsCard(filterNow, signal);
  const narrow = (change) => {
    address.set({ ...change, after: null });
    refreshNow();
    total.restart();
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
  const notices = noticesCard(
    button("Show what needs attention", () => {
      states.value = "needs_attention";
      narrow({ state: states.value });
    }),
  );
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
    const [{ q, state }, pages] = [filterNow(), cursors()];
    const after = pages.at(-1);
    const isFront = !q && !state && !after; // the notices are of all experiments, so only this page has them
    const [{ experiments, next }, recent] = await Promise.all([
      api.list({ limit: PAGE_SIZE, q, state, after }),
      isFront ? api.notices({ limit: MOST_NOTICES }) : { notices: [] },
    ]);
    const isEmpty = isFront && !experiments.length && !next;
    notices.show(recent.notices);
    welcome.hidden = !isEmpty;
    results.hidden = search.hidden = states.hidden = total.element.hidden = isEmpty;
    update(
      results,
      experiments.length
        ? table("Experiments", COLUMNS, experiments, ({ id }) => ({ "data-key": id }))
        : h("p.empty", {}, noneFound(q, state, after)),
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

  const element = h("div.stack", {}, heading, notices.element, total.element, results, welcome);
  return { title: "Experiments", element, refresh };
}

function noneFound(q, state, after) {
  const which = after ? "No older" : "No";
  if (state === "needs_attention") return `${which} experiment ${q ? `that matches ${quoted(q)} ` : ""}needs attention.`;
  return [which, state, q ? `experiment matches ${quoted(q)}.` : "experiments."].filter(Boolean).join(" ");
}

function nameCell({ id, description, ranked }) {
  return [
    h(
      "div.title",
      {},
      h("a.name", { href: address.ofExperiment(id) }, id),
      ranked && h("span.badge", {}, "Ranked lists"),
    ),
    h("small.clipped", {}, description),
  ];
}

function trafficCell(experiment) {
  const { arms, ranked, status } = experiment;
  if (status === "personalised") return h("small", {}, "Depends on the visitor");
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
  const favourite = `${Math.round(100 * top.probability)}% ${ranked ? "of first places " : ""}to ${label(top.name)}`;
  return [
    h("div.bar.split", {}, coloured.map(segment)),
    h("small", {}, isEven ? "No favourite" : favourite),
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
