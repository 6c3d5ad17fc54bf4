// The forms that add and edit an arm.

import { h } from "../dom.js";
import { duration } from "../format.js";
import { differences } from "../json.js";
import { addingArm, changingArm } from "./edits.js";
import { checkField, checkName, codeArea, elementsOf, field, percentField, readAll } from "./fields.js";
import { readContext, readPayload, writeContext, writePayload } from "./parsing.js";
import { editing } from "./plans.js";

const LONGEST_NAME = 200;

export const checkArmName = (name) => checkName(name, "arm", LONGEST_NAME);

function armFields({ payload, features, max_share }) {
  return {
    payload: field("payload", "Payload", codeArea(writePayload(payload), '{"colour": "#0a0"}', 2), {
      hint: "Optional JSON, which your code gets with the arm.",
      parse: readPayload,
    }),
    features: field("features", "Features", codeArea(writeContext(features), "topic: sport\nprice: 9.5", 2), {
      hint: "Optional, one on each line. An arm starts from what arms like it have earned.",
      parse: readContext,
    }),
    max_share: percentField("max_share", "Traffic limit", max_share, {
      blank: "No limit",
      hint: "The most that it may get, for a risky or costly arm. A pin overrules this.",
    }),
  };
}

export function newArmForm(experiment) {
  const parts = {
    name: field("name", "Name", h("input", { autocomplete: "off" }), {
      parse: (text) => checkArmName(text.trim()),
    }),
    ...armFields({ payload: null, features: null, max_share: null }),
  };
  return {
    content: elementsOf(...Object.values(parts)),
    plan: editing(experiment, (seen) => addingArm(seen, readAll(parts))),
    name: parts.name.read,
  };
}

export function armForm(experiment, arm) {
  const parts = armFields(arm);
  const atFirst = readAll(parts);
  const keepOff = keepOffField(experiment, arm);
  const read = () => ({ ...(keepOff?.read() && { active: false }), ...differences(atFirst, readAll(parts)) });
  return {
    content: [elementsOf(...Object.values(parts)), keepOff?.element],
    plan: editing(experiment, (seen) => changingArm(seen, arm, read())),
  };
}

/** Make a box for an arm that its guardrail has stopped and will try again. Any other arm gets null. */
function keepOffField({ metrics }, { stopped_by }) {
  const wait = stopped_by && metrics[stopped_by]?.guardrail?.retry_after_seconds;
  if (!wait) return null;
  const hint = `Otherwise its guardrail tries it again ${duration(wait)} after stopping it.`;
  return checkField("active", "Keep it stopped", false, hint);
}
