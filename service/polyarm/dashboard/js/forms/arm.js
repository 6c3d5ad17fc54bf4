// The forms that add and edit an arm.

import { h } from "../dom.js";
import { differences } from "../json.js";
import { elementsOf, field, insist, readAll, textArea } from "./fields.js";
import { addingArm, changingArm } from "./plans.js";
import { readPayload, readContext, writePayload, writeContext } from "./parsing.js";

export function checkArmName(name) {
  insist(name, "Give the arm a name.");
  insist([...name].length <= 200, "A name can be at most 200 characters.");
  return name;
}

function armFields({ payload, features }) {
  const code = (text, placeholder) => textArea(text, { class: "code", spellcheck: "false", placeholder });
  return {
    payload: field("payload", "Payload", code(writePayload(payload), '{"colour": "#0a0"}'), {
      hint: "Optional JSON, which select hands back with the arm.",
      parse: readPayload,
    }),
    features: field("features", "Features", code(writeContext(features), "topic: sport\nprice: 9.5"), {
      hint: "Optional, one on each line. An arm starts from what arms like it have earned.",
      parse: readContext,
    }),
  };
}

export function newArmForm(experiment) {
  const parts = {
    name: field("name", "Name", h("input", { autocomplete: "off" }), {
      parse: (text) => checkArmName(text.trim()),
    }),
    ...armFields({ payload: null, features: null }),
  };
  return {
    content: elementsOf(...Object.values(parts)),
    plan: () => addingArm(experiment, readAll(parts)),
    name: parts.name.read,
  };
}

export function armForm(experiment, arm) {
  const parts = armFields(arm);
  const atFirst = readAll(parts);
  return {
    content: elementsOf(...Object.values(parts)),
    plan: () => changingArm(experiment, arm.name, differences(atFirst, readAll(parts))),
  };
}
