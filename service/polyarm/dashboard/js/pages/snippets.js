// Code to paste, in curl and Python. It names the variable that holds a key, and never the key itself.

import { key, serviceUrl } from "../api.js";
import { button, h, update } from "../dom.js";
import { isRate, withoutFloatError } from "../format.js";

const EXAMPLE_LIST_LENGTH = 3;
const INSTALL = "# Install the client from a copy of Polyarm's repository: pip install ./clients/python";

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const pythonString = JSON.stringify; // Python reads every escape that JSON writes for a name

/** Make a curl command. In `body`, a value such as "$visitor" stands for that variable of the shell. */
function curl(path, body, options = "") {
  const authorization = key.get() ? ['-H "Authorization: Bearer $POLYARM_API_KEY"'] : [];
  const data = shellWord(JSON.stringify(body)).replace(/\$\w+/g, (variable) => `'"${variable}"'`);
  return [`curl ${options}${shellWord(serviceUrl + path)}`, ...authorization, `-d ${data}`].join(" \\\n  ");
}

function python(...lines) {
  const note = key.get() ? "  # reads POLYARM_API_KEY" : "";
  const opening = `with Client(${pythonString(serviceUrl)}) as client:${note}`;
  return [INSTALL, "from polyarm import Client", "", opening, ...lines.map((line) => `    ${line}`)].join("\n");
}

function selecting(id, fallback, reward) {
  return {
    curl: [
      "# Make up a visitor, since one who comes back gets the same answer",
      'visitor="test-$(date +%s)-$$$RANDOM"',
      "",
      "# Ask which arm they should see",
      curl(`/experiments/${id}/select`, { key: "$visitor" }),
      "",
      "# Report that it paid off",
      curl(`/experiments/${id}/reward`, { key: "$visitor", reward }),
    ],
    python: [
      `decision = client.select(${pythonString(id)}, fallback=${pythonString(fallback)})`,
      "print(decision.arm)  # show this arm",
      `client.reward(${pythonString(id)}, ${reward}, decision_id=decision.decision_id)  # if it paid off`,
    ],
  };
}

function ranking(id, fallback, reward) {
  const count = fallback.length;
  return {
    curl: [
      "# Ask which arms to show, and in what order",
      `list=$(${curl(`/experiments/${id}/rank`, { count }, "-sS ")})`,
      'echo "$list"',
      "",
      "# Report that the first one paid off",
      `first=$(echo "$list" | grep -o '"decision_id":"[^"]*' | head -n 1 | cut -d '"' -f 4)`,
      curl(`/experiments/${id}/reward`, { decision_id: "$first", reward }),
    ],
    python: [
      `items = client.rank(${pythonString(id)}, ${count}, fallback=[${fallback.map((name) => pythonString(name)).join(", ")}])`,
      "print([item.arm for item in items])  # show these arms, in this order",
      `client.reward(${pythonString(id)}, ${reward}, decision_id=items[0].decision_id)  # if the first paid off`,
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

export function usageSnippets({ id, arms, reward, pinned_arm, ranked }) {
  const active = arms.filter((arm) => arm.active).map((arm) => arm.name);
  const steps = ranked
    ? ranking(id, active.slice(0, EXAMPLE_LIST_LENGTH), exampleReward(reward))
    : selecting(id, pinned_arm ?? active[0], exampleReward(reward));
  return { curl: steps.curl.join("\n"), Python: python(...steps.python) };
}

export function firstStepSnippets() {
  const steps = selecting("cta", "red", 1);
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
      h("small", {}, "This runs as pasted, and what it sends counts as real traffic."),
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
