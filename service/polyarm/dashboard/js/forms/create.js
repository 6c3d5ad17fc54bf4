// The form for a new experiment.

import { address } from "../address.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { settingFields } from "../settings.js";
import { checkArmName } from "./arm.js";
import { checkTogether, REWARD, windowField } from "./definition.js";
import { openDialog } from "./dialog.js";
import { elementsOf, field, insist, namesField, readAll, section } from "./fields.js";
import { newMeasurePart } from "./measure.js";
import { creating } from "./plans.js";
import { halfLifeField } from "./policy.js";

const MOST_ARMS = 1_000;
const USUAL_WINDOW_SECONDS = 3_600;

const KINDS = {
  rate: "Clicks or conversions",
  amount: "Revenue",
  rating: "Ratings",
  other: "Another number",
};

export function openCreateDialog() {
  const { description, policy, metrics, end, ...otherSettings } = settingFields();
  const parts = {
    id: idField(),
    description,
    arms: armsField(),
    policy,
    reward: newMeasurePart(REWARD, "Reward", KINDS),
    window: windowField(USUAL_WINDOW_SECONDS),
    metrics,
    end,
    halfLife: halfLifeField(null),
  };

  function plan() {
    const { halfLife, window, ...typed } = readAll(parts);
    // A setting that is left blank is not sent, so that the service gives it its default.
    const filledIn = Object.entries(readAll(otherSettings)).filter(([, value]) => value !== null);
    const experiment = {
      ...typed,
      policy: { ...typed.policy, half_life_seconds: halfLife },
      reward: { ...typed.reward, window_seconds: window },
      ...Object.fromEntries(filledIn),
    };
    checkTogether(experiment);
    return creating(experiment);
  }

  openDialog({
    title: "New experiment",
    action: "Create",
    content: [
      elementsOf(parts.id, description, parts.arms, policy, parts.reward, parts.window),
      section("Metrics and guardrails", metrics.element),
      section("Ending", end.element),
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
  function parse(names) {
    insist(names.length, "Name at least one arm.");
    insist(names.length <= MOST_ARMS, `There can be at most ${count(MOST_ARMS)} arms.`);
    return names.map(checkArmName);
  }
  return namesField("arms", "Arms", {
    noun: "arm",
    prompt: "The options to choose between: one on each line, or one line with commas.",
    placeholder: "Sign up\nStart for free",
    parse,
  });
}
