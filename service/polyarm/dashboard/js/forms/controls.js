// The buttons that change an experiment. Each moves live traffic, so each asks first.

import { address } from "../address.js";
import { api } from "../api.js";
import { button, h, update } from "../dom.js";
import { percent, plural, quoted } from "../format.js";
import { endConditions, excerpt } from "../wording.js";
import { armForm, newArmForm } from "./arm.js";
import { openDialog } from "./dialog.js";
import { armOf, changingArm, deletingArm, pinning, unpinning } from "./edits.js";
import { openExclusionsDialog } from "./exclusions.js";
import { deleting, editing } from "./plans.js";
import { settingsForm } from "./settings.js";

/**
 * Make an experiment's buttons. `changed` is called after a change, with the name of any arm to show.
 * While the experiment `isOutdated` they do nothing, or a dialog would clash with the user's own last change.
 */
export function controlsFor(experiment, changed, isOutdated) {
  const { id, arms, pinned_arm } = experiment;
  const open = (dialog) => openDialog({ about: id, after: () => changed(), ...dialog });

  // With `disabled`, a button would lose the focus that its closing dialog has just given back.
  const control = (label, onclick, attributes) =>
    button(label, isOutdated ? null : onclick, { "aria-disabled": isOutdated && "true", ...attributes });

  /** Make a button that opens a dialog about an arm. `form` returns the dialog's content and plan. */
  function armControl(action, name, form, label = action) {
    const dialog = { title: `${action} ${quoted(name)}?`, action, after: () => changed(name) };
    return control(label, () => open({ ...dialog, ...form() }), {
      "aria-label": label === action && `${action} ${name}`,
    });
  }

  /** Make a form that only says what will happen. Both functions get the experiment as it was last seen. */
  const confirmation = (sentencesFor, editOf, more) => () => {
    const content = h("p.muted");
    const draw = (seen) => update(content, sentencesFor(seen).filter(Boolean).join(" "));
    draw(experiment);
    return { content, plan: editing(experiment, editOf, draw), ...more };
  };

  function pin(name, label) {
    const form = confirmation(
      (seen) => onPinning(seen, name),
      (seen) => pinning(seen, armOf(experiment, name)),
    );
    return armControl("Pin", name, form, label);
  }

  function unpin() {
    const form = confirmation(onUnpinning, (seen) => unpinning(seen, pinned_arm));
    return armControl("Unpin", pinned_arm, form);
  }

  function setActive(arm, active) {
    const form = confirmation(
      (seen) => (active ? onActivating(armOf(seen, arm.name)) : ON_DEACTIVATING),
      (seen) => changingArm(seen, arm, { active }),
    );
    return armControl(active ? "Activate" : "Deactivate", arm.name, form);
  }

  function deleteArm(arm) {
    const form = confirmation(
      () => ["Its results leave the report for good.", "The log keeps its decisions."],
      (seen) => deletingArm(seen, arm),
      { isDestructive: true },
    );
    return armControl("Delete", arm.name, form);
  }

  function edit(arm) {
    const form = () => ({ title: `Edit ${quoted(arm.name)}`, action: "Save", ...armForm(experiment, arm) });
    return armControl("Edit", arm.name, form);
  }

  function forArm(arm) {
    if (!arm.active) return [edit(arm), setActive(arm, true), deleteArm(arm)];
    if (arm.name === pinned_arm) return [edit(arm), unpin()];
    const hasOthers = arms.some((other) => other.active && other !== arm);
    return [edit(arm), pin(arm.name), hasOthers && setActive(arm, false)];
  }

  const addArm = () =>
    control("Add arm", () => {
      const { name, ...form } = newArmForm(experiment);
      open({ title: "Add arm", action: "Add arm", ...form, after: () => changed(name()) });
    });

  const settings = () =>
    control("Settings", () => open({ title: "Settings", action: "Save", ...settingsForm(experiment) }));

  const exclusions = () => control("Exclusions", () => openExclusionsDialog(experiment, () => changed()));

  const deleteExperiment = () =>
    control("Delete", () => {
      const size = h("span");
      open({
        title: `Delete ${quoted(id)}?`,
        about: null,
        action: "Delete",
        isDestructive: true,
        content: h("p.muted", {}, "Its results and its log", size, " go for good. ", AFTER_DELETION),
        refresh: async () => update(size, ` of ${plural((await api.checkpoint(id)).in_log, "decision")}`),
        plan: editing(experiment, deleting),
        after: () => location.replace(address.ofList()),
      });
    });

  return { pin, unpin, forArm, addArm, settings, exclusions, deleteExperiment };
}

const AFTER_DELETION = "Code that still calls it will get errors.";
const ON_DEACTIVATING = ["It will no longer be chosen.", "Its results are kept."];

function onPinning(experiment, name) {
  const { pinned_arm, metrics, ranked } = experiment;
  const { max_share } = armOf(experiment, name);
  const effect = ranked ? "come first in every list" : "get all the traffic";
  const instead = [null, name].includes(pinned_arm) ? "" : `, in place of ${quoted(excerpt(pinned_arm))},`;
  return [
    `It will ${effect}${instead} until you unpin it.`,
    ranked && "The policy still fills the other places, and any list that may not include it.",
    max_share !== null && `That overrules its traffic limit of ${percent(max_share)}.`,
    Object.values(metrics).some((metric) => metric.guardrail) && "No guardrail stops a pinned arm.",
  ];
}

function onUnpinning({ end, ended_at, ranked }) {
  return [
    `The policy will choose ${ranked ? "the first place" : "among the active arms"} again.`,
    ended_at && "The experiment's ending is removed, so it runs until you end it.",
    !ended_at && end && `The experiment will still end ${endConditions(end)}.`,
    !ended_at && end?.after_seconds && "That time is counted from its creation.",
  ];
}

function onActivating({ stopped_by }) {
  return [
    "It can be chosen again, starting from its earlier results.",
    stopped_by && `The guardrail on ${quoted(stopped_by)} stopped it, and will judge it afresh.`,
  ];
}
