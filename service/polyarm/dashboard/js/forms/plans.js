// The plan for each kind of change: how to send it, how to tell that it was applied, and how to check that
// nobody else has changed the same thing meanwhile. submission.js carries a plan out.
// `seen` is the experiment as the page showed it when the dialog was opened.

import { api, ApiError } from "../api.js";
import { isSame } from "../json.js";

const armOf = (experiment, name) => experiment?.arms.find((arm) => arm.name === name);

/** Whether `actual` has the fields of `wanted`. A policy or a reward may be given in part. */
function hasFields(actual, wanted) {
  const isPartial = (name) => name === "policy" || name === "reward";
  const matches = ([name, value]) =>
    isPartial(name) ? hasFields(actual[name], value) : isSame(actual[name], value);
  return Boolean(actual) && Object.entries(wanted).every(matches);
}

/** The current values, in `actual`, of the fields that `change` would set. */
function replacedBy(change, actual) {
  const old = ([name, value]) => [name, name === "reward" ? replacedBy(value, actual[name]) : actual[name]];
  return Object.fromEntries(Object.entries(change).map(old));
}

async function find(id) {
  try {
    return await api.experiment(id);
  } catch (error) {
    if (error.code === "experiment_not_found") return null;
    throw error;
  }
}

/** Plan a change to an existing experiment. `isDone` and `isAsSeen` get the experiment as it is now. */
function plan(seen, { send, isDone, isAsSeen = (_now) => true }) {
  // An id can be used again after a deletion.
  const isTheSame = (now) => now?.created_at === seen.created_at;
  return {
    send,
    async check() {
      const now = await api.experiment(seen.id);
      if (!isTheSame(now) || !isAsSeen(now)) throw new ApiError({ status: 409, code: "experiment_changed" });
    },
    async isDone() {
      const now = await find(seen.id);
      return isDone(isTheSame(now) ? now : null);
    },
  };
}

export function creating(experiment) {
  const { arms, ...definition } = experiment;
  return {
    send: () => api.create(experiment),
    async isDone() {
      const now = await find(experiment.id);
      return hasFields(now, definition) && arms.every((name) => armOf(now, name));
    },
  };
}

export const changing = (seen, change) =>
  plan(seen, {
    send: () =>
      api.change(seen.id, "pinned_arm" in change ? { ...change, if_pinned: seen.pinned_arm } : change),
    isDone: (now) => hasFields(now, change),
    isAsSeen: (now) => hasFields(now, replacedBy(change, seen)),
  });

export const deleting = (seen) => plan(seen, { send: () => api.delete(seen.id), isDone: (now) => !now });

export const addingArm = (seen, arm) =>
  plan(seen, {
    send: () => api.addArm(seen.id, arm),
    isDone: (now) => hasFields(armOf(now, arm.name), arm),
  });

export const changingArm = (seen, name, change) =>
  plan(seen, {
    send: () => api.changeArm(seen.id, name, change),
    isDone: (now) => hasFields(armOf(now, name), change),
    isAsSeen: (now) => hasFields(armOf(now, name), replacedBy(change, armOf(seen, name))),
  });

export const deletingArm = (seen, name) =>
  plan(seen, {
    send: () => api.deleteArm(seen.id, name),
    isDone: (now) => !armOf(now, name),
    isAsSeen: (now) => hasFields(armOf(now, name), { active: false }),
  });
