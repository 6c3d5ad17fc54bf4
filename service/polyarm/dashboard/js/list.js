// The list of experiments. The service searches and pages it, so its size does not matter here.

import { api } from "./api.js";
import { openCreateDialog } from "./create.js";
import { button, h, update } from "./dom.js";
import { count, date, policyName, sum } from "./format.js";
import { Palette } from "./palette.js";
import { firstStepSnippets, snippetBox } from "./snippets.js";
import { table } from "./table.js";

const PAGE_SIZE = 25;
const LONGEST_ID = 100;

const COLUMNS = [
  { title: "Experiment", cell: nameCell },
  { title: "Traffic now", kind: "wide", cell: trafficCell },
  { title: "Policy", kind: "words", cell: ({ policy }) => policyName(policy) },
  { title: "Arms", kind: "number", cell: ({ arms }) => count(arms.length) },
  { title: "Decisions", kind: "number", cell: ({ arms }) => count(sum(arms, (arm) => arm.selections)) },
  { title: "Created", kind: "date", cell: ({ created_at }) => date(created_at) },
];

// Outlives the page, so that coming back from an experiment finds the list as it was left.
let query = { search: "", cursors: [] };

export function listPage({ canEdit, refreshNow }) {
  const go = (change) => {
    query = { ...query, ...change };
    refreshNow();
  };
  const search = h("input", {
    type: "search",
    value: query.search,
    maxlength: LONGEST_ID,
    placeholder: "Search by id",
    "aria-label": "Search experiments",
    oninput: () => go({ search: search.value.trim(), cursors: [] }),
  });
  const results = h("section.card");
  const welcome = welcomeCard(canEdit);
  const create = canEdit && button("New experiment", openCreateDialog, { class: "primary" });
  const heading = h("div.heading", {}, h("h1", {}, "Experiments"), h("div.actions", {}, search, create));

  async function refresh() {
    const { search: q, cursors } = query;
    const after = cursors.at(-1);
    const { experiments, next } = await api.list({
      limit: PAGE_SIZE,
      ...(q && { q }),
      ...(after && { after }),
    });
    const isEmpty = !experiments.length && !q && !after;
    welcome.hidden = !isEmpty;
    results.hidden = search.hidden = isEmpty;
    update(
      results,
      experiments.length
        ? table("Experiments", COLUMNS, experiments, ({ id }) => ({ "data-key": id }))
        : h("p.empty", {}, q ? `No experiment has “${q}” in its id.` : "There are no older experiments."),
      Boolean(after || next) &&
        h(
          "nav.card-foot",
          { "aria-label": "Pages" },
          button("Newer", () => go({ cursors: cursors.slice(0, -1) }), { disabled: !after }),
          h("span.muted", {}, `Page ${cursors.length + 1}`),
          button("Older", () => go({ cursors: [...cursors, next] }), { disabled: !next }),
        ),
    );
  }

  return { title: "Experiments", element: h("div.stack", {}, heading, results, welcome), refresh };
}

function nameCell({ id, description, pinned_arm }) {
  return [
    h(
      "div.title",
      {},
      h("a.name", { href: `#/experiments/${id}` }, id),
      pinned_arm !== null && h("span.badge.pinned", {}, "Pinned"),
    ),
    h("small.clipped", {}, description),
  ];
}

function trafficCell({ arms }) {
  const palette = new Palette().assign(arms);
  const coloured = palette.names.map((name) => arms.find((arm) => arm.name === name));
  const segment = ({ name, probability }) =>
    h("span", { style: `${palette.style(name)} --share: ${probability}` });
  const top = arms.reduce((best, arm) => (arm.probability > best.probability ? arm : best));
  const isEven = arms.filter((arm) => arm.probability === top.probability).length > 1;
  return [
    h("div.bar.split", {}, coloured.map(segment)),
    h("small.clipped", {}, isEven ? "No favourite" : `${Math.round(100 * top.probability)}% to ${top.name}`),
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
