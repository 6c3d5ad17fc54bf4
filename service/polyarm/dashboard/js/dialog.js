import { button, h } from "./dom.js";

let fields = 0;

export function field(label, input, hint) {
  input.id = `field-${++fields}`;
  if (hint) input.setAttribute("aria-describedby", `${input.id}-hint`);
  return h(
    "div.field",
    {},
    h("label", { for: input.id }, label),
    input,
    hint && h("small", { id: `${input.id}-hint` }, hint),
  );
}

/** Ask before acting. If `submit` throws, the dialog stays open with the reason and all that was typed. */
export function openDialog({ title, content, action, submit }) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = h("button.primary", {}, action);
  const cancel = button("Cancel", () => dialog.close());

  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    problem.textContent = "";
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
    }
    confirm.ariaBusy = null;
  }

  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("form", { onsubmit }, h("h2", {}, title), content, problem, h("div.actions", {}, cancel, confirm)),
  );
  document.body.append(dialog);
  dialog.showModal();
}
