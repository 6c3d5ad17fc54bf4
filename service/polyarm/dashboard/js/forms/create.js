// The form for a new experiment.

import { address } from "../address.js";
import { h, select, update } from "../dom.js";
import { count, plural } from "../format.js";
import { settingFields } from "../settings.js";
import { checkArmName } from "./arm.js";
import { checkTogether, rewardFields, section } from "./definition.js";
import { openDialog } from "./dialog.js";
import { durationField, elementsOf, field, insist, numberField, pair, readAll, textArea } from "./fields.js";
import { creating } from "./plans.js";
import { readNames } from "./parsing.js";

const NAMES_SHOWN = 12;
const MOST_ARMS = 1_000;

const KINDS = {
  clicks: "Clicks or conversions",
  revenue: "Revenue",
  ratings: "Ratings",
  other: "Another number",
};
const RANGES = {
  clicks: { min: 0, max: 1, default: 0, cap: null },
  revenue: { min: 0, max: null, default: 0, cap: null },
  ratings: { min: 1, max: 5, default: null, cap: null },
  other: { min: null, max: null, default: null, cap: null },
};

export function openCreateDialog() {
  const { description, policy, end, ...otherSettings } = settingFields();
  const parts = {
    id: idField(),
    description,
    arms: armsField(),
    policy,
    reward: rewardPart(),
    end,
    halfLife: durationField("policy.half_life_seconds", "Half-life", null, {
      unit: "day",
      blank: "Never forget",
      hint: "For a best arm that keeps changing: a result this old counts half. It cannot be changed later.",
    }),
  };

  function plan() {
    const { halfLife, ...typed } = readAll(parts);
    // A setting that is left blank is not sent, so that the service gives it its default.
    const filledIn = Object.entries(readAll(otherSettings)).filter(([, value]) => value !== null);
    const experiment = {
      ...typed,
      policy: { ...typed.policy, half_life_seconds: halfLife },
      ...Object.fromEntries(filledIn),
    };
    checkTogether(experiment);
    return creating(experiment);
  }

  openDialog({
    title: "New experiment",
    action: "Create",
    content: [
      elementsOf(parts.id, parts.description, parts.arms, parts.policy, parts.reward),
      section("Ending", parts.end.element),
      section("More", elementsOf(parts.halfLife, ...Object.values(otherSettings))),
    ],
    plan,
    after: () => location.assign(address.ofExperiment(parts.id.read())),
  });
}

function idField() {
  function parse(text) {
    const id = text.trim();
    insist(id, "Give the experiment an id.");
    insist(/^[\w.-]+$/.test(id), "Use no spaces, accents or other signs.");
    insist(/^[A-Za-z0-9]/.test(id), "Start with a letter or a digit.");
    insist(id.length <= 100, "This can be at most 100 characters.");
    return id;
  }
  const input = h("input", { placeholder: "signup-button", autocapitalize: "none", autocomplete: "off" });
  return field("id", "Id", input, {
    hint: "Letters, digits, dots, dashes and underscores. Your code will use it.",
    parse,
  });
}

function armsField() {
  const hint = h("span.names", { "aria-live": "polite" });
  const input = textArea("", { placeholder: "Sign up\nStart for free", oninput: draw });

  // Show the names as they will be stored, so that the user sees how the text was split.
  function draw() {
    const names = readNames(input.value);
    update(
      hint,
      names.length ? `${plural(names.length, "arm")}:` : "One name on each line, or one line with commas.",
      names.slice(0, NAMES_SHOWN).map((name) => h("bdi.badge.clipped", {}, name)),
      names.length > NAMES_SHOWN && "…",
    );
  }

  function parse(text) {
    const names = readNames(text);
    insist(names.length, "Name at least one arm.");
    insist(names.length <= MOST_ARMS, `There can be at most ${count(MOST_ARMS)} arms.`);
    return names.map(checkArmName);
  }

  draw();
  return field("arms", "Arms", input, { hint, parse });
}

function rewardPart() {
  const hint = h("span");
  const kind = field("reward", "Reward", select(KINDS, "clicks", { onchange: draw }), { hint });
  const parts = {
    ...rewardFields({ ...RANGES.clicks, window_seconds: 3_600 }),
    default: numberField("reward.default", "Silence counts as", 0, {
      blank: "Not counted",
      hint: "The worth of a decision that gets no reward. It cannot be changed later.",
    }),
  };
  const range = h("div.fields.inset", {}, pair(parts.min, parts.max), elementsOf(parts.default, parts.cap));

  function draw() {
    for (const [name, value] of Object.entries(RANGES[kind.read()])) parts[name].input.value = value ?? "";
    range.hidden = kind.read() === "clicks";
    update(hint, range.hidden && "Each is a reward of 1, and silence counts as 0.");
  }

  draw();
  return { element: [kind.element, range, parts.window_seconds.element], read: () => readAll(parts) };
}
