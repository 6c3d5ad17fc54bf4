// The messages that replace a page that cannot be shown: sign in, refused, waiting and not found.

import { address } from "../address.js";
import { key } from "../api.js";
import { h } from "../dom.js";
import { field } from "../forms/fields.js";

function message(title, ...content) {
  return { title, element: h("section.card.message", {}, h("h1", {}, title), ...content) };
}

export function keyPage(retry, problem) {
  const keyInput = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
    title: "A key is made of ASCII letters, digits and punctuation.",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(keyInput.value.trim());
    retry();
  };
  const page = message(
    "Sign in",
    h("p.muted", {}, "An admin key can change experiments, and a read key can watch them."),
    h(
      "form.fields",
      { onsubmit },
      field("key", "API key", keyInput, { hint: "It is kept until you close this tab." }).element,
      h("p.problem", { role: "alert" }, problem),
      h("button.primary", {}, "Sign in"),
    ),
  );
  return { ...page, keyInput };
}

export function refusedPage(reason) {
  return message("Access refused", h("p.muted", {}, reason));
}

export function waitingPage() {
  return message("Waiting for the service", h("p.muted", {}, "This page will appear as soon as it answers."));
}

export function missingPage() {
  return message(
    "No such experiment",
    h("p.muted", {}, "It may have been deleted, or the address may be mistyped."),
    h("a", { href: address.ofList() }, "See all experiments"),
  );
}
