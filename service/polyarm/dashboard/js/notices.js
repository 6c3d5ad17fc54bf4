// The pages that stand in for one that cannot be shown.

import { key } from "./api.js";
import { field } from "./dialog.js";
import { h } from "./dom.js";

function notice(title, ...content) {
  return { title, element: h("section.card.notice", {}, h("h1", {}, title), ...content) };
}

export function keyPage(retry, problem) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
    title: "A key is made of ASCII letters, digits and punctuation.",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(input.value.trim());
    retry();
  };
  return notice(
    "Sign in",
    h("p.muted", {}, "An admin key can change experiments, and a read key can watch them."),
    h(
      "form",
      { onsubmit },
      field("API key", input, "It is kept until you close this tab."),
      h("p.problem", { role: "alert" }, problem),
      h("button.primary", {}, "Sign in"),
    ),
  );
}

export function refusedPage(reason) {
  return notice("Access refused", h("p.muted", {}, reason));
}

export function missingPage() {
  return notice(
    "No such experiment",
    h("p.muted", {}, "It may have been deleted, or the address may be mistyped."),
    h("a", { href: "#/" }, "See all experiments"),
  );
}
