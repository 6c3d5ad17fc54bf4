// Code to paste, in curl and Python. It names the variable that holds a key, and never the key itself.

import { key, serviceUrl } from "../api.js";
import { button, h, update } from "../dom.js";
import { isRate, withoutFloatError } from "../format.js";

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const pythonString = JSON.stringify; // Python reads every escape that JSON writes for a name

function curl(path, body) {
  const authorization = key.get() ? ['-H "Authorization: Bearer $POLYARM_API_KEY"'] : [];
  const parts = [
    `curl ${shellWord(serviceUrl + path)}`,
    ...authorization,
    `-d ${shellWord(JSON.stringify(body))}`,
  ];
  return parts.join(" \\\n  ");
}

function python(...lines) {
  const note = key.get() ? "  # reads POLYARM_API_KEY" : "";
  const opening = `with Client(${pythonString(serviceUrl)}) as client:${note}`;
  return ["from polyarm import Client", "", opening, ...lines.map((line) => `    ${line}`)].join("\n");
}

function usage(id, fallback, reward) {
  return {
    curl: [
      "# Ask which arm this user should see",
      curl(`/experiments/${id}/select`, { key: "user-42" }),
      "",
      "# Report that it paid off",
      curl(`/experiments/${id}/reward`, { key: "user-42", reward }),
    ],
    python: [
      `decision = client.select(${pythonString(id)}, fallback=${pythonString(fallback)})`,
      "print(decision.arm)  # show this arm",
      `client.reward(${pythonString(id)}, ${reward}, decision_id=decision.decision_id)  # if it paid off`,
    ],
  };
}

/** A reward for the snippet: 1, or near it but inside the range. It is modest, since it joins live data. */
function exampleReward(reward) {
  if (isRate(reward)) return 1;
  const [low, high] = [reward.min ?? -Infinity, reward.max ?? Infinity];
  const margin = Math.min(1, (high - low) / 2);
  return withoutFloatError(Math.min(Math.max(1, low + margin), high - margin));
}

export function usageSnippets({ id, arms, reward, pinned_arm }) {
  const fallback = pinned_arm ?? arms.find((arm) => arm.active).name;
  const steps = usage(id, fallback, exampleReward(reward));
  return { curl: steps.curl.join("\n"), Python: python(...steps.python) };
}

export function firstStepSnippets() {
  const steps = usage("cta", "red", 1);
  const create = curl("/experiments", { id: "cta", arms: ["red", "blue"] });
  return {
    curl: ["# Create an experiment", create, "", ...steps.curl].join("\n"),
    Python: python('client.create_experiment("cta", arms=["red", "blue"])', ...steps.python),
  };
}

export function snippetBox() {
  const element = h("div.snippets");
  let language = "curl";
  let snippets;
  let copied;

  async function copy() {
    if (!navigator.clipboard) {
      getSelection().selectAllChildren(element.querySelector("pre")); // plain HTTP has no clipboard
      return;
    }
    await navigator.clipboard.writeText(snippets[language]);
    copied = snippets[language];
    draw();
  }

  function draw() {
    const choose = (name) => () => {
      language = name;
      draw();
    };
    const tab = (name) => button(name, choose(name), { "aria-pressed": String(name === language) });
    const lineOf = (text) => h("span", { class: text.startsWith("#") && "comment" }, `${text}\n`);
    const copyLabel = copied === snippets[language] ? "Copied" : navigator.clipboard ? "Copy" : "Select";
    update(
      element,
      h("div.tabs", {}, Object.keys(snippets).map(tab), button(copyLabel, copy)),
      h("pre", { tabindex: 0 }, snippets[language].split("\n").map(lineOf)),
      h("small", {}, "This runs as pasted, and its decision and reward count as real traffic."),
    );
  }

  return {
    element,
    show(latest) {
      snippets = latest;
      draw();
    },
  };
}
