// An experiment's page: what to do, then the arms, their history, and code to call it with.

import { address } from "../address.js";
import { api } from "../api.js";
import { historyCards } from "../charts/history.js";
import { button, cardHead, h, update } from "../dom.js";
import { controlsFor } from "../forms/controls.js";
import { openExclusionsDialog } from "../forms/exclusions.js";
import { openExportDialog } from "../forms/export.js";
import { labeller } from "../labels.js";
import { Palette } from "../palette.js";
import { settingBadges } from "../settings.js";
import { armsCard } from "./arms.js";
import { breakdownCard } from "./breakdown.js";
import { contextCard } from "./context.js";
import { Revisions, revisionsCard } from "./revisions.js";
import { snippetBox, usageSnippets } from "./snippets.js";
import { verdictCard } from "./verdict.js";

const LABEL_ROOM = 40;
const MARKED_NOTICES = 200;

export function experimentPage(id, { canEdit, refreshNow }) {
  const palette = new Palette();
  const revisions = new Revisions(id);
  const head = h("div.heading");
  const snippets = snippetBox();
  const [arms, history] = [armsCard(), historyCards()];
  const cards = [
    verdictCard(refreshNow),
    arms,
    contextCard(id),
    history,
    breakdownCard(id),
    revisionsCard(revisions, refreshNow),
  ];
  let loaded;
  let changesMade = 0;

  function changed(arm) {
    changesMade++;
    draw({ isOutdated: true });
    if (arm) arms.reveal(arm);
    refreshNow();
  }

  async function refresh() {
    const changesBefore = changesMade;
    const experimentRequest = api.experiment(id);
    const [experiment, report, { periods }, { notices }] = await Promise.all([
      experimentRequest,
      readReport(id, experimentRequest),
      api.timeline(id),
      api.notices({ experiment: id, limit: MARKED_NOTICES }),
      revisions.refresh(),
    ]);
    loaded = { experiment, report, periods, notices };
    draw({ isOutdated: changesMade > changesBefore });
  }

  /** What was loaded is outdated if it was asked for before the user's last change. */
  function draw({ isOutdated }) {
    const { experiment } = loaded;
    const controls = canEdit ? controlsFor(experiment, changed, isOutdated) : null;
    const label = labeller(
      experiment.arms.map((arm) => arm.name),
      LABEL_ROOM,
    );
    palette.assign(experiment);
    update(head, heading(experiment, controls));
    for (const card of cards) card.show({ ...loaded, revisions, controls, palette, label });
    snippets.show(usageSnippets(experiment));
  }

  const usage = h("section.card", {}, cardHead("Use it from your code"), snippets.element);
  const element = h("div.stack", {}, head, cards.map((card) => card.element), usage);
  return { title: id, element, refresh, close: history.close };
}

/** Fetch the report, with its gain against the arm that the address names, if that arm still exists. */
async function readReport(id, experimentRequest) {
  const versus = address.text("versus");
  const exists = versus && (await experimentRequest).arms.some((arm) => arm.name === versus);
  return api.report(id, exists && versus);
}

function heading(experiment, controls) {
  const { id, description } = experiment;
  return [
    h(
      "div",
      {},
      h("a.back", { href: address.ofList() }, "← Experiments"),
      h("h1", {}, id),
      h("p.muted.description", {}, description),
      h(
        "ul.facts",
        {},
        experiment.ranked && h("li.badge.busy", { title: "Each visitor gets several arms in order, as in a carousel." }, "Ranked lists"),
        settingBadges(experiment).map((text) => h("li.badge", {}, text)),
      ),
    ),
    h(
      "div.actions",
      {},
      controls?.settings(),
      controls?.exclusions() ?? button("Exclusions", () => openExclusionsDialog(experiment)),
      button("Export", () => openExportDialog(id)),
      controls?.deleteExperiment(),
    ),
  ];
}
