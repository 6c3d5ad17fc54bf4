// The plans that create, edit and delete an experiment. submission.js carries a plan out.

import { api, ApiError } from "../api.js";
import { contains, isSame, pick } from "../json.js";
import { SETTINGS } from "../settings.js";
import { Conflict, Warning } from "./objections.js";

/**
 * @typedef {object} Edit
 * @property {() => Promise<unknown>} send
 * @property {(change: any) => boolean} [isRecordedAs] Whether a revision's `change` is this edit.
 * @property {() => Promise<boolean>} [wasApplied] Takes its place for an edit that leaves no revision.
 * @property {(experiment: any) => any} [restsOn] Picks out what nobody else must have changed meanwhile.
 * @property {(experiment: any) => string | false} [obstacle] Says why the edit can no longer be made.
 * @property {() => Promise<(string | false)[]>} [warnings] What the user must read before it is sent.
 * @property {string} [arm] The arm that it is about.
 */

/**
 * Make the plan for a dialog that edits an experiment. Other edits that have been made since it was `opened`,
 * such as a guardrail's, hold this one up only if they touch what it rests on.
 * @param {any} opened
 * @param {(experiment: any) => Edit} editOf Reads the form, as an edit of that revision of the experiment.
 * @param {(experiment: any) => void} [onconflict]
 */
export function editing(opened, editOf, onconflict) {
  let seen = opened;

  return async ({ isWarned }) => {
    const { restsOn, obstacle, arm } = editOf(seen);
    const now = await api.experiment(seen.id);
    if (!isSameExperiment(seen, now)) {
      throw new Conflict([], "This experiment has been deleted, and another has been created with its id.");
    }
    const hindrance = obstacle?.(now);
    if (hindrance || !isSame(restsOn?.(seen), restsOn?.(now))) {
      const revisions = await api.revisionsBetween(seen.id, seen.revision, now.revision);
      if (!hindrance) {
        seen = now; // so that sending it again overrules only what has been shown
        onconflict?.(now);
      }
      throw new Conflict(withoutNoise(revisions, arm), hindrance);
    }

    const { send, isRecordedAs, wasApplied, warnings } = editOf(now);
    const unread = isWarned ? [] : ((await warnings?.()) ?? []).filter(Boolean);
    if (unread.length) throw new Warning(unread);
    return { send, wasApplied: wasApplied ?? (() => isNextRevision(now, isRecordedAs)) };
  };
}

export async function creating(experiment) {
  // Were the id taken already, and the refusal lost, the older experiment could pass for this one.
  await api.tryCreating(experiment).catch((error) => {
    throw error.code === "experiment_changed"
      ? new ApiError({ status: 409, code: "experiment_exists" })
      : error;
  });
  const { id, ...definition } = experiment;
  const isRecordedAs = (change) => contains(change, { created: definition });
  return {
    send: () => api.create(experiment),
    wasApplied: () => isNextRevision({ id, revision: 0 }, isRecordedAs).catch(ifNotFound(false)),
  };
}

/** @returns {Edit} */
export function deleting(experiment) {
  const isGone = (now) => !isSameExperiment(experiment, now);
  return {
    send: () => api.delete(experiment),
    wasApplied: () => api.experiment(experiment.id).then(isGone, ifNotFound(true)),
    restsOn: (now) => [pick(now, Object.keys(SETTINGS)), now.arms.map((arm) => arm.id)],
  };
}

/** An id can be used again after a deletion. */
const isSameExperiment = (one, other) => one.created_at === other.created_at;

/** An edit is sent on condition that it follows `revision`, so it is the very next one, or was not applied. */
async function isNextRevision({ id, revision }, isRecordedAs) {
  if ((await api.experiment(id)).revision <= revision) return false;
  const [next] = await api.revisionsBetween(id, revision, revision + 1);
  return isRecordedAs(next.change);
}

/** Leave out what guardrails have done to arms other than `arm`. */
const withoutNoise = (revisions, arm) =>
  revisions.filter(({ by, change }) => by !== "polyarm" || !("arm" in change) || change.arm === arm);

const ifNotFound = (answer) => (error) => {
  if (error.code === "experiment_not_found") return answer;
  throw error;
};
