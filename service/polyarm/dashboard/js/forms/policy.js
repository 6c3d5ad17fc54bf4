// Choosing a policy by saying what the experiment is for.

import { h, select } from "../dom.js";
import { GOALS, goalOf, POLICY_NAMES } from "../wording.js";
import { checkField, durationField, elementsOf, field, percentField } from "./fields.js";

const OTHER = { label: "Choose the policy myself" };
const USUAL_EPSILON = 0.1;

export function policyPart(policy = GOALS.prove.policy) {
  const chosen = goalOf(policy) ?? "other";
  const option = ([value, { label, hint }]) =>
    h(
      "label.goal",
      {},
      h("input", { type: "radio", name: "goal", value, checked: value === chosen }),
      h("span", {}, label, h("small", {}, hint)),
    );
  const own = ownPolicyPart(policy);
  const { follow_changes = true } = /** @type {{follow_changes?: boolean}} */ (policy); // no goal has a say in it
  const element = h(
    "fieldset.field",
    { "data-place": "policy", onchange: draw },
    h("legend", {}, "What do you want?"),
    Object.entries({ ...GOALS, other: OTHER }).map(option),
    h("p.problem", { role: "alert" }),
    own.element,
  );
  const goal = () => GOALS[element.querySelector("[name=goal]:checked").value];

  function draw() {
    own.element.hidden = Boolean(goal());
  }

  draw();
  return { element, read: () => ({ follow_changes, ...(goal()?.policy ?? own.read()) }) };
}

export const halfLifeField = (seconds) =>
  durationField("policy.half_life_seconds", "Half-life", seconds, {
    unit: "day",
    blank: "Never forget",
    hint: "For a best arm that keeps changing: a result this old counts half.",
  });

function ownPolicyPart(policy) {
  const name = field("policy.name", "Policy", select(POLICY_NAMES, policy.name, { onchange: draw }));
  const epsilon = percentField("policy.epsilon", "Exploring", policy.epsilon ?? USUAL_EPSILON, {
    hint: "The share of traffic that goes to any arm at random.",
  });
  const floor = percentField("policy.min_probability", "Floor", policy.min_probability, {
    hint: "The least share for each arm. More than an even share acts as an even share.",
  });
  const prove = checkField("policy.prove", "Keep trying each arm until it is beaten", policy.prove);
  const explores = () => name.read() === "epsilon_greedy";

  function draw() {
    epsilon.element.hidden = !explores();
  }

  draw();
  return {
    element: h("div.fields.inset", {}, elementsOf(name, epsilon, floor, prove)),
    read: () => ({
      ...(name.read() === policy.name && policy), // keeps the fields that this form does not show
      name: name.read(),
      ...(explores() && { epsilon: epsilon.read() }),
      min_probability: floor.read(),
      prove: prove.read(),
    }),
  };
}
