// The edits of an experiment's settings and arms, in the form that `editing` in plans.js takes.
// Each is made for the experiment as it stands at one revision.

import { api } from "../api.js";
import { quoted } from "../format.js";
import { contains, differences, isSame, pick } from "../json.js";

export const armOf = (experiment, name) => experiment.arms.find((arm) => arm.name === name);

export const pinning = (experiment, arm) => ({
  arm: arm.name,
  send: () => api.change(experiment, { pinned_arm: arm.name }),
  isRecordedAs: (change) => isSame(change, { pinned_arm: arm.name }),
  restsOn: (now) => now.pinned_arm,
  obstacle: (now) =>
    whyMissing(now, arm) || (!armOf(now, arm.name).active && "It is inactive now. Activate it to pin it."),
});

export function unpinning(experiment, name) {
  // The service removes the ending unless it is sent again. Only one that has been reached needs to go.
  const end = experiment.ended_at ? null : experiment.end;
  return {
    send: () => api.change(experiment, { pinned_arm: null, end }),
    isRecordedAs: (change) => contains(change, { pinned_arm: null }),
    restsOn: (now) => [now.end, now.ended_at],
    obstacle: (now) => now.pinned_arm !== name && `${quoted(name)} is no longer pinned.`,
  };
}

export const addingArm = (experiment, arm) => ({
  send: () => api.addArm(experiment, arm),
  isRecordedAs: (change) => isSame(change, { arm: arm.name, added: true }),
});

export function changingArm(experiment, arm, fields) {
  const { stopped_by, ...present } = armOf(experiment, arm.name);
  // Deactivating a stopped arm is a change too, since its guardrail will then not bring it back.
  const changed = differences(stopped_by ? { ...present, active: null } : present, fields);
  const names = [...Object.keys(fields), ...("active" in fields ? ["stopped_by"] : [])];
  return {
    arm: arm.name,
    send: () => api.changeArm(experiment, arm.name, changed),
    isRecordedAs: (change) => isSame(change, { arm: arm.name, ...changed }),
    restsOn: (now) => pick(armOf(now, arm.name), names),
    obstacle: (now) => whyMissing(now, arm) || (changed.active === false && whyNeeded(now, arm)),
  };
}

export const deletingArm = (experiment, arm) => ({
  arm: arm.name,
  send: () => api.deleteArm(experiment, arm.name),
  isRecordedAs: (change) => isSame(change, { arm: arm.name, removed: true }),
  obstacle: (now) =>
    whyMissing(now, arm) || (armOf(now, arm.name).active && "It is active again. Deactivate it first."),
});

/** A new arm may have taken a deleted one's name, but never its id. */
const whyMissing = (now, { name, id }) => armOf(now, name)?.id !== id && `${quoted(name)} has been deleted.`;

function whyNeeded(now, { name }) {
  if (now.pinned_arm === name) return "It is pinned now. Unpin it first.";
  return !now.arms.some((other) => other.active && other.name !== name) && "It is the only active arm now.";
}
