// The form for a new experiment. It offers the usual choices, and the API has all the others.

import { api } from "./api.js";
import { field, openDialog } from "./dialog.js";
import { h } from "./dom.js";

const floorFor = (arms) => Math.min(0.05, 0.5 / arms.length);

const POLICIES = {
  "Epsilon-greedy: explores 10% of the time": () => ({ name: "epsilon_greedy" }),
  "MED: learns fast, with a floor for each arm": (arms) => ({ name: "med", min_probability: floorFor(arms) }),
  "Thompson sampling, with a floor for each arm": (arms) => ({
    name: "thompson",
    min_probability: floorFor(arms),
  }),
  "UCB1, with a floor for each arm": (arms) => ({ name: "ucb1", min_probability: floorFor(arms) }),
  "Even split: a plain A/B test": () => ({ name: "epsilon_greedy", epsilon: 1 }),
};
const REWARDS = {
  "Clicks or conversions: 0 to 1, silence is 0": {},
  "Revenue: 0 or more, silence is 0": { max: null, default: 0 },
  "Ratings: 1 to 5, silence is not counted": { min: 1, max: 5, default: null },
};
const SECONDS_IN = { seconds: 1, minutes: 60, hours: 3_600, days: 86_400 };

function select(name, choices, chosen) {
  const option = (label) => h("option", { selected: label === chosen }, label);
  return h("select", { name }, Object.keys(choices).map(option));
}

export function openCreateDialog() {
  const id = h("input", {
    name: "id",
    required: true,
    pattern: "[A-Za-z0-9][\\w.\\-]*",
    placeholder: "signup-button",
  });
  const arms = h("textarea", {
    name: "arms",
    required: true,
    rows: 3,
    placeholder: "Sign up\nStart for free",
  });
  const wait = h("input", { name: "wait", type: "number", required: true, min: 0, step: "any", value: 1 });
  openDialog({
    title: "New experiment",
    action: "Create",
    content: [
      field("Id", id, "Letters, digits, dots, dashes and underscores. Your code will use it."),
      field("Description", h("input", { name: "description", placeholder: "Optional" })),
      field("Arms", arms, "One name on each line."),
      field("Policy", select("policy", POLICIES)),
      field("Reward", select("reward", REWARDS)),
      h("div.pair", {}, field("Wait for a reward", wait), field("Unit", select("unit", SECONDS_IN, "hours"))),
    ],
    submit: create,
  });
}

async function create(form) {
  const arms = form.arms
    .split("\n")
    .map((name) => name.trim())
    .filter(Boolean);
  if (!arms.length) throw new Error("Name at least one arm.");
  const { id } = await api.create({
    id: form.id,
    description: form.description,
    arms,
    policy: POLICIES[form.policy](arms),
    reward: { ...REWARDS[form.reward], window_seconds: form.wait * SECONDS_IN[form.unit] },
  });
  location.hash = `#/experiments/${id}`;
}
