// The buttons that change an experiment. Each moves live traffic, so each asks first.

import { address } from "../address.js";
import { button, h } from "../dom.js";
import { plural, quoted, sum } from "../format.js";
import { armForm, newArmForm } from "./arm.js";
import { openDialog } from "./dialog.js";
import { changing, changingArm, deleting, deletingArm } from "./plans.js";
import { settingsForm } from "./settings.js";

/** Make an experiment's buttons. `changed` is called after a change, with the name of any arm to show. */
export function controlsFor(experiment, changed) {
  const { id, arms, pinned_arm, end, ended_at } = experiment;
  const open = (dialog) => openDialog({ about: id, after: () => changed(), ...dialog });
  const note = (words) => h("p.muted", {}, words);

  /** Make a button that opens a dialog about an arm. `form` returns the dialog's content and plan. */
  function armControl(action, name, form, label = action) {
    const dialog = { title: `${action} ${quoted(name)}?`, action, after: () => changed(name) };
    return button(label, () => open({ ...dialog, ...form() }), {
      "aria-label": label === action && `${action} ${name}`,
    });
  }
  const confirmation = (words, plan, more) => () => ({ content: note(words), plan, ...more });

  function pin(name, label) {
    const instead = pinned_arm === null ? "" : `, in place of ${quoted(pinned_arm)},`;
    const words = `It will get all the traffic${instead} until you unpin it.`;
    return armControl(
      "Pin",
      name,
      confirmation(words, () => changing(experiment, { pinned_arm: name })),
      label,
    );
  }

  function unpin() {
    const removal = end || ended_at ? " The experiment's ending is removed." : "";
    const words = `The policy will choose among the active arms again.${removal}`;
    return armControl(
      "Unpin",
      pinned_arm,
      confirmation(words, () => changing(experiment, { pinned_arm: null })),
    );
  }

  function setActive(name, active) {
    const [action, words] = active
      ? ["Activate", "It can be chosen again, starting from its earlier results."]
      : ["Deactivate", "It will no longer be chosen. Its results are kept."];
    return armControl(
      action,
      name,
      confirmation(words, () => changingArm(experiment, name, { active })),
    );
  }

  function deleteArm(name) {
    const words = "Its results leave the report and the charts for good. The log keeps its decisions.";
    return armControl(
      "Delete",
      name,
      confirmation(words, () => deletingArm(experiment, name), { isDestructive: true }),
    );
  }

  function edit(arm) {
    const form = () => ({ title: `Edit ${quoted(arm.name)}`, action: "Save", ...armForm(experiment, arm) });
    return armControl("Edit", arm.name, form);
  }

  function forArm(arm) {
    if (!arm.active) return [edit(arm), setActive(arm.name, true), deleteArm(arm.name)];
    if (arm.name === pinned_arm) return [edit(arm), unpin()];
    const hasOthers = arms.some((other) => other.active && other !== arm);
    return [edit(arm), pin(arm.name), hasOthers && setActive(arm.name, false)];
  }

  const addArm = () =>
    button("Add arm", () => {
      const { name, ...form } = newArmForm(experiment);
      open({ title: "Add arm", action: "Add arm", ...form, after: () => changed(name()) });
    });

  const settings = () =>
    button("Settings", () => open({ title: "Settings", action: "Save", ...settingsForm(experiment) }));

  const deleteExperiment = () =>
    button("Delete", () => {
      const decisions = plural(
        sum(arms, (arm) => arm.selections),
        "decision",
      );
      open({
        title: `Delete ${quoted(id)}?`,
        about: null,
        action: "Delete",
        isDestructive: true,
        content: note(
          `Its results and its log of ${decisions} go for good. Code that still calls it will get errors.`,
        ),
        plan: () => deleting(experiment),
        after: () => location.replace(address.ofList()),
      });
    });

  return { pin, unpin, forArm, addArm, settings, deleteExperiment };
}
