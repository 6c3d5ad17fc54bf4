// The service's sentences, for a page. They are written for callers of the API, and give names in full.

import { dateTime, percent, quoted } from "./format.js";
import { labeller } from "./labels.js";
import { GOALS } from "./wording.js";

const NAME_ROOM = 40;

/** @type {[RegExp, (...groups: string[]) => string][]} */
const REWORDINGS = [
  [
    /set prove to true, or a floor such as min_probability ([\d.e-]+\d)/g,
    (_, floor) => `choose the goal ${quoted(GOALS.prove.label)}, or a floor such as ${percent(Number(floor))}`,
  ],
  [/The policy race, or an even split,/g, () => `The goal ${quoted(GOALS.race.label)}, or an even split,`],
  [/one that does, such as med/g, () => `a goal that does, such as ${quoted(GOALS.prove.label)}`],
  [/(\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC/g, (_, day, time) => dateTime(`${day}T${time}Z`)],
  [/Set reward\.cap/g, () => "Set a cap"],
  [/Lower reward\.cap/g, () => "Lower the cap"],
  [/Send traffic to select, and report its rewards/g, () => "The code at the foot of this page sends some"],
  [/if every select's eligible will include it/g, () => "if every visitor may be shown it"],
  [/were restricted by eligible to one arm/g, () => "had only one arm to choose from"],
  [/different eligible lists/g, () => "different sets of arms"],
];

const reworded = (text) => REWORDINGS.reduce((sofar, [term, words]) => sofar.replace(term, words), text);

/** A name as the service writes it: in straight quotes, without the characters that turn text around. */
const asWritten = (name) => `"${name.replace(/[\u202a-\u202e\u2066-\u2069]/g, "")}"`;

/** Put sentences into the dashboard's words. Each of `names` is shortened by `label`, and never reworded. */
export function inPlainWords(text, names, label) {
  const mentioned = new Map(names.map((name) => [asWritten(name), name]).filter(([as]) => text.includes(as)));
  if (!mentioned.size) return reworded(text);
  const longestFirst = [...mentioned.keys()].sort((a, b) => b.length - a.length);
  const anyName = new RegExp(`(${longestFirst.map(escaped).join("|")})`);
  const wording = (part, index) => (index % 2 ? quoted(label(mentioned.get(part))) : reworded(part));
  return text.split(anyName).map(wording).join("");
}

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Word a part of an experiment's report. */
export function reportInWords(text, { experiment, label }) {
  const names = [...experiment.arms.map((arm) => arm.name), ...Object.keys(experiment.metrics)];
  return inPlainWords(text, names, label);
}

/** Word a notice, without the experiment's id that it starts with. Only `view` knows all the names in it. */
export function noticeInWords({ experiment, arm, text }, view) {
  const sentences = text.slice(`${experiment}: `.length);
  if (view) return reportInWords(sentences, view);
  const names = [...sentences.matchAll(/"([^"]+)"/g)].map(([, name]) => name);
  const all = [...new Set(arm === null ? names : [arm, ...names])];
  return inPlainWords(sentences, all, labeller(all, NAME_ROOM));
}
