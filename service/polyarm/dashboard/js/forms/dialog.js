// The modal dialog. Only one is open at a time, and what is typed in it is never discarded without asking.

import { button, h } from "../dom.js";
import { outageNotice } from "../outage.js";
import { showProblem } from "./problems.js";
import { Submission } from "./submission.js";

const STATUS = {
  unanswered: "No answer came, so this may or may not have been done. Finding out…",
  absent: "The service answers, and this has not been done. You can try again.",
};

let current = null;

export const closeUntouchedDialog = () => current?.isUntouched() && current.close();

/** Hide the dialog, or bring it back. It would otherwise cover the page that asks for a key. */
export const setDialogAside = (isAside) => current?.setAside(isAside);

addEventListener("beforeunload", (event) => current && !current.isUntouched() && event.preventDefault());

/**
 * Open a dialog. On submit, `plan` reads the form and returns a plan (see submission.js). `after` runs
 * once that has succeeded.
 * @param {{title: string, about?: string, content: any, action: string, isDestructive?: boolean,
 *   plan: () => object, after?: () => void}} options
 */
export function openDialog({ title, about, content, action, isDestructive, plan, after }) {
  const submission = new Submission(onchange);
  const status = h("p.status", { role: "status" });
  const problem = h("p.problem", { role: "alert" });
  const cancel = button("Cancel", close);
  const confirm = h(isDestructive ? "button.danger" : "button.primary", {}, action);
  const actions = h("div.actions", {}, cancel, confirm);
  const keep = button("Keep editing", () => askToDiscard(false), { class: "primary" });
  const question = h(
    "div.actions",
    { hidden: true },
    h("strong", {}, "Discard what you typed?"),
    button("Discard", close),
    keep,
  );
  const fields = h("div.fields", {}, content);
  const form = h(
    "form",
    { onsubmit, novalidate: true },
    h("div.scroller", {}, h("header", {}, h("small.clipped", {}, about), h("h2", {}, title)), fields),
    h("footer", {}, outageNotice(), status, problem, actions, question),
  );
  const dialog = h("dialog", { "aria-label": title, oncancel, onclose: stayOpen }, form);

  const typed = () => JSON.stringify([...form.elements].map((input) => [input.value, input.checked]));
  const typedAtFirst = typed();
  const isUntouched = () => submission.canCancel && typed() === typedAtFirst;
  let isAside = false;

  function onsubmit(event) {
    event.preventDefault();
    if (!submission.isBusy) submission.start(plan);
  }

  function onchange() {
    if (submission.state === "done") {
      close();
      after?.();
      return;
    }
    askToDiscard(false);
    if (submission.isBusy) confirm.focus();
    confirm.ariaBusy = submission.isBusy ? "true" : null;
    fields.inert = submission.isBusy;
    cancel.hidden = submission.state === "sending";
    cancel.textContent = submission.canCancel ? "Cancel" : "Close";
    status.textContent = STATUS[submission.state] ?? "";
    showProblem(fields, problem, submission.error);
  }

  function askToDiscard(isAsking) {
    if (question.hidden !== isAsking) return;
    [question.hidden, actions.hidden] = [!isAsking, isAsking];
    (isAsking ? keep : confirm).focus();
  }

  function oncancel(event) {
    event.preventDefault();
    if (submission.state === "sending") return;
    if (typed() === typedAtFirst) close();
    else askToDiscard(true);
  }

  // Browsers close a dialog on a second Escape, whatever `oncancel` does, so open it again.
  function stayOpen() {
    if (dialog.isConnected && !isAside && !dialog.open) dialog.showModal();
  }

  function setAside(wanted) {
    isAside = wanted;
    if (isAside) dialog.close();
    else stayOpen();
  }

  function close() {
    submission.stop();
    dialog.close();
    dialog.remove();
    current = null;
  }

  current = { isUntouched, setAside, close };
  document.body.append(dialog);
  dialog.showModal();
}
