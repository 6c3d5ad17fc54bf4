// The dialogs that list an experiment's exclusions, make one and undo one.

import { api } from "../api.js";
import { button, h, update } from "../dom.js";
import { count, dateTime, plural, quoted } from "../format.js";
import { contains } from "../json.js";
import { excerpt } from "../wording.js";
import { openDialog } from "./dialog.js";
import { codeArea, field, insist, namesField, pair, readAll, timeField } from "./fields.js";
import { readContext } from "./parsing.js";
import { editing } from "./plans.js";
import { refuseIf } from "./problems.js";

const MOST_KEYS = 1_000;
const KEYS_SHOWN = 3;
const LONGEST_REASON = 2_000;
const KEYS_HINT = "The keys that your code sends for them, one on each line.";
const PURPOSE =
  "An exclusion leaves decisions out of every result, such as your own tests or a bot's visits. " +
  "They stay in the log, so it can be undone.";

/** List the exclusions. `changed` is called after one has been made or undone. Without it, none can be. */
export function openExclusionsDialog(experiment, changed) {
  const list = h("div", {}, h("p.muted", {}, "Loading…"));

  function open(form) {
    function after() {
      changed();
      openExclusionsDialog(experiment, changed);
    }
    openDialog({ about: experiment.id, after, ...form });
  }

  function line(exclusion) {
    const undo = button("Undo", () => open(undoForm(experiment, exclusion)), {
      "aria-label": `Undo ${excerpt(exclusion.reason)}`,
    });
    return h("li", { "data-key": exclusion.id }, summary(exclusion), changed && undo);
  }

  async function refresh() {
    const { exclusions } = await api.exclusions(experiment.id);
    update(
      list,
      exclusions.length
        ? h("ul.exclusions", { "aria-label": "Exclusions" }, exclusions.toReversed().map(line))
        : h("p", {}, "Nothing is excluded."),
      h("small", {}, exclusions[0]?.note),
    );
  }

  openDialog({
    title: "Exclusions",
    about: experiment.id,
    content: [h("p.muted", {}, PURPOSE), list],
    refresh,
    action: changed && "New exclusion",
    after: () => open(newExclusionForm(experiment)),
  });
}

function summary(exclusion) {
  const { reason, decisions, recounting } = exclusion;
  return h(
    "div",
    {},
    h("strong", {}, h("bdi", {}, excerpt(reason, 200))),
    h("small", {}, `Decisions ${conditions(exclusion)}`),
    h(
      "small",
      {},
      `${plural(decisions, "decision")} left out${recounting ? " so far. Still counting…" : ""}`,
    ),
  );
}

/** Word what an exclusion covers, to follow "decisions". */
function conditions({ keys, context, since, until }) {
  const named = (text) => quoted(excerpt(text));
  const shown = (value) => (typeof value === "string" ? named(value) : excerpt(JSON.stringify(value)));
  const fields = Object.entries(context ?? {}).map(([name, value]) => `${named(name)} is ${shown(value)}`);
  const others = keys?.length > KEYS_SHOWN ? ` and ${count(keys.length - KEYS_SHOWN)} more` : "";
  return [
    keys && `for ${keys.slice(0, KEYS_SHOWN).map(named).join(", ")}${others}`,
    context && `where ${fields.join(" and ")}`,
    since && `from ${dateTime(since)}`,
    until && `before ${dateTime(until)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function newExclusionForm(experiment) {
  const parts = {
    reason: field(
      "reason",
      "Reason",
      h("input", { placeholder: "Our own test orders", autocomplete: "off" }),
      {
        parse: readReason,
      },
    ),
    keys: namesField("keys", "Visitors", { noun: "visitor", parse: checkKeys, rows: 2, prompt: KEYS_HINT }),
    context: field("context", "Context", codeArea("", "", 2), {
      hint: "A field on each line, exactly as your code sends it, such as “internal: true”.",
      parse: readConditions,
    }),
    since: timeField("since", "From"),
    until: timeField("until", "Before"),
  };

  function editOf(seen) {
    const exclusion = readAll(parts);
    const { reason, keys, context, since, until } = exclusion;
    refuseIf(!(keys || context || since || until), "keys", "Fill in visitors, a context or a time.");
    refuseIf(since && until && since >= until, "until", "This must be later than “From”.");
    return {
      send: () => api.exclude(seen, exclusion),
      isRecordedAs: (change) => contains(change, { reason, added: true }),
      warnings: () => preview(seen.id, exclusion),
    };
  }

  return {
    title: "New exclusion",
    action: "Preview",
    actionOnceWarned: "Exclude",
    content: [
      parts.reason.element,
      h(
        "p.muted",
        {},
        "Fill in one or more of these. A decision is left out if it matches all that you fill in.",
      ),
      parts.keys.element,
      parts.context.element,
      h("div", {}, pair(parts.since, parts.until), h("small", {}, "Times are in your time zone.")),
    ],
    plan: editing(experiment, editOf),
  };
}

function readReason(text) {
  insist(text.trim(), "Say why, for whoever reads the results later.");
  insist([...text].length <= LONGEST_REASON, `This can be at most ${count(LONGEST_REASON)} characters.`);
  return text.trim();
}

function checkKeys(keys) {
  insist(keys.length <= MOST_KEYS, `One exclusion can name at most ${count(MOST_KEYS)} visitors.`);
  return keys.length ? keys : null;
}

function readConditions(text) {
  const context = readContext(text);
  return context && Object.keys(context).length ? context : null;
}

async function preview(id, exclusion) {
  const [{ decisions, note }, { in_log }] = await Promise.all([
    api.tryExcluding(id, exclusion),
    api.checkpoint(id),
  ]);
  const isOngoing = !exclusion.until || Date.parse(exclusion.until) > Date.now();
  const share = `${count(decisions)} of the ${plural(in_log, "decision")}`;
  return [
    `This leaves out ${share} in the log: those ${conditions(exclusion)}.`,
    isOngoing && "Future decisions that match will be left out too.",
    !decisions &&
      exclusion.context &&
      "If you expected some, check the spelling, the capitals and the quotes.",
    note,
  ];
}

function undoForm(experiment, exclusion) {
  const editOf = (seen) => ({
    send: () => api.undoExclusion(seen, exclusion.id),
    isRecordedAs: (change) => contains(change, { exclusion: exclusion.id, removed: true }),
  });
  return {
    title: "Undo this exclusion?",
    action: "Undo",
    content: [
      summary(exclusion),
      h("p.muted", {}, "They will count again, unless another exclusion covers them too. ", exclusion.note),
    ],
    plan: editing(experiment, editOf),
  };
}
