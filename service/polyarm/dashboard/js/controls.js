// The buttons that change an experiment. Each moves live traffic, so each asks first.

import { api, parseJson } from "./api.js";
import { field, openDialog } from "./dialog.js";
import { button, h } from "./dom.js";

export function controlsFor(id, refreshNow) {
  function control(action, arm, content, change, label = action) {
    const submit = (form) => change(form).then(refreshNow);
    const title = arm === null ? action : `${action} “${arm}”?`;
    return button(label, () => openDialog({ title, action, content: content(), submit }), {
      "aria-label": arm !== null && label === action && `${action} ${arm}`,
    });
  }
  const text = (words) => () => h("p.muted", {}, words);

  return {
    pin: (arm, label) =>
      control(
        "Pin",
        arm,
        text("It will get all the traffic until you unpin it."),
        () => api.pin(id, arm),
        label,
      ),
    unpin: (arm) =>
      control("Unpin", arm, text("The policy will choose among the active arms again."), () =>
        api.pin(id, null),
      ),
    activate: (arm) =>
      control("Activate", arm, text("It can be chosen again, starting from its earlier results."), () =>
        api.setActive(id, arm, true),
      ),
    deactivate: (arm) =>
      control("Deactivate", arm, text("It will no longer be chosen. Its results are kept."), () =>
        api.setActive(id, arm, false),
      ),
    addArm: () =>
      control("Add arm", null, armFields, (form) =>
        api.addArm(id, { name: form.name.trim(), payload: payloadOf(form.payload) }),
      ),
  };
}

function armFields() {
  const payload = h("textarea.code", { name: "payload", rows: 3, placeholder: '{"colour": "#0a0"}' });
  return [
    field("Name", h("input", { name: "name", required: true })),
    field("Payload", payload, "Optional JSON, which select hands back with the arm."),
  ];
}

function payloadOf(text) {
  try {
    return text.trim() ? parseJson(text) : null;
  } catch (error) {
    throw new Error(`The payload is not valid JSON: ${error.message}`);
  }
}
