// An experiment's status in a word or two.

import { h } from "../dom.js";

/** By the status's name in the API. `tone` is the badge's class. */
const STATUSES = {
  over_limit: { words: "Over a limit", tone: "alarm", hint: "An arm that cannot be stopped is past a guardrail." },
  no_rewards: { words: "No rewards", tone: "alarm", hint: "Visitors come, but no rewards are reported." },
  arm_stopped: { words: "Arm stopped", tone: "alarm", hint: "A guardrail has switched an arm off." },
  late_rewards: { words: "Late rewards", tone: "alarm", hint: "Many rewards come after the window." },
  winner: { words: "Has a winner", tone: "winner", hint: "One arm is proved to be the best." },
  ended: { words: "Ended", hint: "It has ended by itself, and one arm is pinned." },
  pinned: { words: "Pinned", hint: "Someone has chosen the arm." },
  personalised: { words: "Personalising", tone: "busy", hint: "The best arm depends on the visitor." },
  learning: { words: "Learning", tone: "busy", hint: "There is no winner yet." },
  no_traffic: { words: "No traffic", hint: "Nothing has asked it for an arm." },
};

/** The API gives only the first status that applies, but missing rewards must not hide a stopped arm. */
export function statusBadges({ status, arms }) {
  const hidesStop = status === "no_rewards" && arms.some((arm) => arm.stopped_by);
  return hidesStop ? [badge(status), " ", badge("arm_stopped")] : badge(status);
}

function badge(status) {
  const { words, tone, hint } = STATUSES[status] ?? { words: status };
  return h("span", { class: `badge ${tone ?? ""}`, title: hint }, words);
}
